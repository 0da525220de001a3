package io.muster.djl;

import ai.djl.training.evaluator.Evaluator;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * The evaluators of a trainer. Their readings travel with each {@link Report}, at no further cost.
 */
final class Gauges {
  private final List<Gauge> gauges = new ArrayList<>();

  /** Returns an evaluator that computes as this one does, but reports for all ranks. */
  Gauge add(Evaluator local) {
    gauges.add(new Gauge(local));
    return gauges.getLast();
  }

  long layout() {
    return gauges.stream().map(Gauge::getName).toList().hashCode();
  }

  /** Returns a weighted sum and a weight for each shared accumulator. */
  List<Double> read() {
    return readings().flatMapToDouble(Gauge.Reading::own).boxed().toList();
  }

  void update(Roll roll, int self) {
    List<Gauge.Reading> readings = readings().toList();
    for (int i = 0; i < readings.size(); i++) {
      readings.get(i).forgetOthers();
      for (Map.Entry<Integer, Report> entry : roll.reports.entrySet()) {
        List<Double> theirs = entry.getValue().readings();
        readings.get(i).add(theirs.get(2 * i), theirs.get(2 * i + 1), entry.getKey() == self);
      }
    }
  }

  private Stream<Gauge.Reading> readings() {
    return gauges.stream().flatMap(Gauge::readings);
  }
}
