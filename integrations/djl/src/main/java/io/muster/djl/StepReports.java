package io.muster.djl;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Ranks;
import io.muster.djl.StepReport.Intent;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.function.Predicate;

/**
 * The {@link StepReport} of every member in one exchange. All members have the same reports, so all
 * draw the same conclusions from them.
 */
final class StepReports {
  private static final Comparator<StepReport> FURTHEST_FIRST =
      Comparator.comparing(StepReport::intent)
          .thenComparingLong(
              report -> report.intent() == Intent.SYNC ? 0 : -report.position().pass());

  final SortedMap<Integer, StepReport> byRank = new TreeMap<>();

  /**
   * The lowest of the ranks that are furthest on: at a step, or else at the end of the innermost
   * pass.
   */
  final int leader;

  private final boolean allKnowShares;

  StepReports(Map<Integer, byte[]> encoded) {
    encoded.forEach((rank, bytes) -> byRank.put(rank, StepReport.decode(bytes)));
    leader = Collections.min(byRank.keySet(), Comparator.comparing(this::of, FURTHEST_FIRST));
    allKnowShares = !any(report -> Double.isNaN(report.accumulated().shares()));
  }

  private List<Integer> ranks(Predicate<StepReport> test) {
    return byRank.keySet().stream().filter(rank -> test.test(of(rank))).toList();
  }

  StepReport of(int rank) {
    return requireNonNull(byRank.get(rank));
  }

  boolean any(Predicate<StepReport> test) {
    return byRank.values().stream().anyMatch(test);
  }

  /** Returns the leader's report, whose intent all ranks act on. */
  StepReport lead() {
    return of(leader);
  }

  /** Returns the ranks whose programs are not where the leader's is. */
  List<Integer> followers() {
    return ranks(report -> FURTHEST_FIRST.compare(report, lead()) != 0);
  }

  /** Returns whether the pass that is ending has been trained on. */
  boolean endsEpoch() {
    return any(
        report -> report.hasTrained() && report.position().pass() == lead().position().pass());
  }

  /** Returns whether the gradients can be weighted batch by batch: see {@link Accumulation}. */
  boolean allKnowShares() {
    return allKnowShares;
  }

  /** Returns how many batches the ranks together have had since the last step. */
  long batches() {
    return byRank.values().stream()
        .mapToLong(report -> report.accumulated().batches())
        .max()
        .orElseThrow();
  }

  boolean stepAtOtherOffsets() {
    return lead().place().samples() != 0
        && any(
            report ->
                report.intent() == Intent.STEP && !report.position().equals(lead().position()));
  }

  /** Throws unless the ranks seem to be running one program. */
  void checkAgreement() {
    long trainable = of(byRank.firstKey()).trainable();
    require(
        ranks(report -> report.trainable() != trainable),
        "which parameters are frozen. Freeze the same ones on every rank, between the same steps");
    require(
        ranks(
            report ->
                report.intent() != Intent.SYNC
                    && conflicts(
                        report.position(), lead().position(), lead().intent() == Intent.STEP)),
        "the dataset that is being read. Call iterateDataset on every rank alike, with the same"
            + " samples, batch size and seed; to read a dataset on one rank, use"
            + " dataset.getData(trainer.getManager())");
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
