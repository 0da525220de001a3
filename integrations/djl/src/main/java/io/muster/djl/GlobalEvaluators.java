package io.muster.djl;

import ai.djl.training.evaluator.Evaluator;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * The evaluators of a trainer. Their readings travel with each {@link StepReport}, at no further
 * cost.
 */
final class GlobalEvaluators {
  private final List<GlobalEvaluator> gauges = new ArrayList<>();

  /** Returns an evaluator that computes as this one does, but reports for all ranks. */
  GlobalEvaluator add(Evaluator local) {
    gauges.add(new GlobalEvaluator(local));
    return gauges.getLast();
  }

  long layout() {
    return gauges.stream().map(GlobalEvaluator::getName).toList().hashCode();
  }

  /** Returns a weighted sum and a weight for each shared accumulator. */
  List<Double> read() {
    return readings().flatMapToDouble(GlobalEvaluator.Reading::own).boxed().toList();
  }

  void update(StepReports roll, int self) {
    List<GlobalEvaluator.Reading> readings = readings().toList();
    for (int i = 0; i < readings.size(); i++) {
      readings.get(i).forgetOthers();
      for (Map.Entry<Integer, StepReport> entry : roll.reports.entrySet()) {
        List<Double> theirs = entry.getValue().readings();
        readings.get(i).add(theirs.get(2 * i), theirs.get(2 * i + 1), entry.getKey() == self);
      }
    }
  }

  private Stream<GlobalEvaluator.Reading> readings() {
    return gauges.stream().flatMap(GlobalEvaluator::readings);
  }
}
