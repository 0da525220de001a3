package io.muster.djl;

import static java.util.Objects.requireNonNull;

import io.muster.ProcessGroup;
import io.muster.core.internal.Ranks;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Every member's {@link StepReport}. All have the same roll, so all draw the same conclusions. */
final class StepReports {
  final SortedMap<Integer, StepReport> reports = new TreeMap<>();

  /** Calls the roll, which is a collective. */
  StepReports(ProcessGroup group, StepReport own) {
    group
        .allGatherBytes(own.encode())
        .forEach((rank, bytes) -> reports.put(rank, StepReport.decode(bytes)));
  }

  private List<Integer> ranks(Predicate<StepReport> test) {
    return reports.entrySet().stream()
        .filter(entry -> test.test(entry.getValue()))
        .map(Map.Entry::getKey)
        .toList();
  }

  StepReport of(int rank) {
    return requireNonNull(reports.get(rank));
  }

  boolean allShareState() {
    long trainable = of(holder()).trainable();
    return reports.values().stream()
        .allMatch(
            report ->
                report.holding() == StepReport.Holding.SHARED
                    || (report.holding() == StepReport.Holding.GIVEN
                        && report.trainable() == trainable));
  }

  /** Returns the rank whose state all are to have. */
  int holder() {
    int best = Collections.min(reports.keySet(), Comparator.comparing(rank -> of(rank).holding()));
    if (of(best).holding() == StepReport.Holding.NOTHING) {
      throw new IllegalStateException(
          "Every rank that had the model has died. Start the job again, from a saved model.");
    }
    return best;
  }

  /** Returns the ranks that cannot take the holder's state. */
  List<Integer> misfits() {
    long layout = of(holder()).layout();
    return ranks(report -> report.layout() != layout);
  }

  /** Returns where the furthest of the ranks that step are, or null if none does. */
  @Nullable DataPosition stepPlace() {
    return places(StepReport.Intent.STEP)
        .reduce((one, other) -> other.pass() > one.pass() ? other : one)
        .orElse(null);
  }

  /** Returns the pass that is over if nobody steps: the innermost, or -1 if nobody is in one. */
  long endingPass() {
    return places(StepReport.Intent.END_OF_PASS).mapToLong(DataPosition::pass).max().orElse(-1);
  }

  private Stream<DataPosition> places(StepReport.Intent intent) {
    return reports.values().stream()
        .filter(report -> report.intent() == intent)
        .map(StepReport::place);
  }

  long samplesOf(Collection<Integer> ranks) {
    return ranks.stream().mapToLong(rank -> of(rank).samples()).sum();
  }

  /** Throws unless the ranks seem to be running one program. */
  void checkAgreement() {
    long trainable = of(reports.firstKey()).trainable();
    require(
        ranks(report -> report.trainable() != trainable),
        "which parameters are frozen. Freeze the same ones on every rank, between the same steps");
    DataPosition step = stepPlace();
    DataPosition lead =
        step != null ? step : places(StepReport.Intent.END_OF_PASS).findFirst().orElse(null);
    if (lead != null) {
      require(
          ranks(
              report ->
                  report.intent() != StepReport.Intent.FOLLOW
                      && clashes(report.place(), lead, step != null)),
          "the dataset that is being read. Call iterateDataset on every rank alike, with the same samples, batch size and seed; to read a dataset on one rank, use dataset.getData(trainer.getManager())");
    }
  }

  private static boolean clashes(DataPosition place, DataPosition lead, boolean leadSteps) {
    return place.dataset() != DataPosition.NO_DATASET
        && lead.dataset() != DataPosition.NO_DATASET
        && (place.pass() == lead.pass()
            ? place.dataset() != lead.dataset()
            : leadSteps && place.pass() > lead.pass());
  }

  private static void require(List<Integer> odd, String what) {
    if (!odd.isEmpty()) {
      throw new IllegalStateException(
          "The others differ from " + Ranks.name(odd) + " in " + what + ".");
    }
  }
}
