package io.muster.djl;

import static java.util.Objects.requireNonNull;

import io.muster.ProcessGroup;
import io.muster.core.internal.Ranks;
import io.muster.djl.StepReport.Intent;
import io.muster.djl.StepReport.StateOrigin;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The {@link StepReport} of every member in one exchange. All members have the same reports, so all
 * draw the same conclusions from them.
 */
final class StepReports {
  final SortedMap<Integer, StepReport> byRank = new TreeMap<>();

  /** All-gathers the reports. */
  StepReports(ProcessGroup group, StepReport own) {
    group
        .allGatherBytes(own.encode())
        .forEach((rank, bytes) -> byRank.put(rank, StepReport.decode(bytes)));
  }

  private List<Integer> ranks(Predicate<StepReport> test) {
    return byRank.keySet().stream().filter(rank -> test.test(of(rank))).toList();
  }

  StepReport of(int rank) {
    return requireNonNull(byRank.get(rank));
  }

  boolean allShareState() {
    long trainable = of(stateSource()).trainable();
    return ranks(report -> !report.hasGroupState(trainable)).isEmpty();
  }

  /** Returns the rank whose state all are to have: the lowest of those with the best origin. */
  int stateSource() {
    int best = Collections.min(byRank.keySet(), Comparator.comparing(rank -> of(rank).origin()));
    if (of(best).origin() == StateOrigin.NONE) {
      throw new IllegalStateException(
          "Every rank that had the model has died. Start the job again, from a saved model.");
    }
    return best;
  }

  /**
   * Returns the ranks whose layout differs from the source's, so that they cannot take its state.
   */
  List<Integer> incompatibleRanks() {
    long layout = of(stateSource()).layout();
    return ranks(report -> report.layout() != layout);
  }

  /** Returns the furthest position among the ranks that want to step, or null if none does. */
  @Nullable DataPosition stepPosition() {
    return positions(Intent.STEP)
        .reduce((one, other) -> other.pass() > one.pass() ? other : one)
        .orElse(null);
  }

  /**
   * Returns the innermost pass whose end a rank is waiting for, or -1 if there is none. That pass
   * ends if no rank wants to step.
   */
  long endingPass() {
    return positions(Intent.END_OF_PASS).mapToLong(DataPosition::pass).max().orElse(-1);
  }

  private Stream<DataPosition> positions(Intent intent) {
    return byRank.values().stream()
        .filter(report -> report.intent() == intent)
        .map(StepReport::position);
  }

  long samplesOf(Collection<Integer> ranks) {
    return ranks.stream().mapToLong(rank -> of(rank).samples()).sum();
  }

  /** Throws unless the ranks seem to be running one program. */
  void checkAgreement() {
    long trainable = of(byRank.firstKey()).trainable();
    require(
        ranks(report -> report.trainable() != trainable),
        "which parameters are frozen. Freeze the same ones on every rank, between the same steps");
    DataPosition step = stepPosition();
    DataPosition reference =
        step != null ? step : positions(Intent.END_OF_PASS).findFirst().orElse(null);
    if (reference != null) {
      Predicate<StepReport> elsewhere =
          report -> conflicts(report.position(), reference, step != null);
      require(
          ranks(elsewhere.and(report -> report.intent() != Intent.SYNC)),
          "the dataset that is being read. Call iterateDataset on every rank alike, with the same samples, batch size and seed; to read a dataset on one rank, use dataset.getData(trainer.getManager())");
    }
  }

  private static boolean conflicts(
      DataPosition position, DataPosition reference, boolean referenceSteps) {
    return position.dataset() != DataPosition.NO_DATASET
        && reference.dataset() != DataPosition.NO_DATASET
        && (position.pass() == reference.pass()
            ? position.dataset() != reference.dataset()
            : referenceSteps && position.pass() > reference.pass());
  }

  private static void require(List<Integer> differing, String what) {
    if (!differing.isEmpty()) {
      throw new IllegalStateException(
          "The others differ from " + Ranks.name(differing) + " in " + what + ".");
    }
  }
}
