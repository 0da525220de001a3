package io.muster.djl;

import ai.djl.training.evaluator.Evaluator;
import io.muster.djl.GlobalEvaluator.Accumulator;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * The evaluators of a trainer. Their accumulators travel in each {@link StepReport}, so they need
 * no collective of their own.
 */
final class GlobalEvaluators {
  private final List<GlobalEvaluator> evaluators = new ArrayList<>();

  /** Returns an evaluator that computes as this one does, but reports for all ranks. */
  GlobalEvaluator add(Evaluator local) {
    evaluators.add(new GlobalEvaluator(local));
    return evaluators.getLast();
  }

  List<String> names() {
    return evaluators.stream().map(GlobalEvaluator::getName).toList();
  }

  /** Returns a weighted sum and a weight for each shared accumulator. */
  List<Double> read() {
    return accumulators().flatMapToDouble(Accumulator::own).boxed().toList();
  }

  void update(StepReports reports, int self) {
    List<Accumulator> accumulators = accumulators().toList();
    for (int i = 0; i < accumulators.size(); i++) {
      accumulators.get(i).forgetOthers();
      for (Map.Entry<Integer, StepReport> entry : reports.byRank.entrySet()) {
        List<Double> theirs = entry.getValue().accumulators();
        accumulators.get(i).add(theirs.get(2 * i), theirs.get(2 * i + 1), entry.getKey() == self);
      }
    }
  }

  private Stream<Accumulator> accumulators() {
    return evaluators.stream().flatMap(GlobalEvaluator::accumulators);
  }
}
