package io.muster.examples;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;
import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.djl.ElasticTrainer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.stream.Stream;

/**
 * Prints the median time of a training step, as {@code benchmarks/ddp_bench.py} does for PyTorch.
 * Each argument is a network, as the widths of its layers: {@code 256x10}. With {@code --checks}
 * before them, it also prints the time of a step in which the ranks compare their states.
 */
public final class DjlStepBench {
  private static final int BATCH_PER_RANK = 32;
  private static final int STEPS_PER_SAMPLE = 10;
  private static final long PERIOD_NS = TimeUnit.SECONDS.toNanos(2);

  private DjlStepBench() {}

  /** Runs one rank. */
  public static void main(String[] args) {
    Perceptrons.stayOffline();
    boolean timesChecks = List.of(args).contains("--checks");
    try (ProcessGroup group = ProcessGroup.connect()) {
      for (String network : List.of(args).subList(timesChecks ? 1 : 0, args.length)) {
        time(group, "step", network, _ -> {});
        if (timesChecks) {
          time(group, "checked", network, trainer -> trainer.checkEvery(1));
        }
      }
    }
  }

  private static void time(
      ProcessGroup group, String label, String network, Consumer<ElasticTrainer> settings) {
    try (Model model =
            Perceptrons.of(
                Stream.of(network.split("x", -1)).mapToInt(Integer::parseInt).toArray());
        ElasticTrainer trainer =
            new ElasticTrainer(
                group, model, new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss()))) {
      settings.accept(trainer);
      trainer.initialize(Perceptrons.INPUT);
      var _ = medianNs(group, trainer); // A warm-up.
      double micros = medianNs(group, trainer) / 1e3;
      if (group.rank() == 0) {
        System.out.printf(Locale.ROOT, "%s,%s,%.1f%n", label, network, micros);
      }
    }
  }

  private static long medianNs(ProcessGroup group, Trainer trainer) {
    NDArray images =
        trainer.getManager().randomNormal(new Shape(BATCH_PER_RANK, Perceptrons.INPUT.tail()));
    NDArray labels =
        trainer.getManager().randomInteger(0, 10, new Shape(BATCH_PER_RANK), DataType.INT64);
    List<Long> samplesNs = new ArrayList<>();
    for (long spentNs = 0; spentNs < PERIOD_NS || samplesNs.size() < 5; ) {
      group.barrier();
      long startNs = System.nanoTime();
      for (int i = 0; i < STEPS_PER_SAMPLE; i++) {
        step(trainer, images, labels);
      }
      long[] slowestNs = {System.nanoTime() - startNs};
      group.allReduce(Tensor.of(slowestNs), ReduceOp.MAX);
      spentNs += slowestNs[0];
      samplesNs.add(slowestNs[0] / STEPS_PER_SAMPLE);
    }
    Collections.sort(samplesNs);
    return samplesNs.get(samplesNs.size() / 2);
  }

  private static void step(Trainer trainer, NDArray images, NDArray labels) {
    try (NDManager scope = trainer.getManager().newSubManager()) {
      scope.tempAttachAll(images, labels);
      try (GradientCollector collector = trainer.newGradientCollector()) {
        collector.backward(
            trainer.getLoss().evaluate(new NDList(labels), trainer.forward(new NDList(images))));
      }
      trainer.step();
    }
  }
}
