package io.muster.examples;

import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Random;
import java.util.stream.IntStream;

/**
 * Trains softmax regression on Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research, 2017).
 *
 * <pre>bin/muster run -n 4 io.muster.examples.FashionMnist [--data DIR]</pre>
 */
public final class FashionMnist {
  private static final String DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist";
  private static final int EPOCHS = 5;
  private static final int BATCH_PER_RANK = 32;

  private FashionMnist() {}

  /** Runs one rank. */
  public static void main(String[] args) {
    if (args.length != 0 && (args.length != 2 || !args[0].equals("--data"))) {
      System.err.println("Usage: FashionMnist [--data DIR]");
      System.exit(2);
    }
    Path folder = Path.of(args.length == 0 ? DEBIAN_FOLDER : args[1]);
    try (ProcessGroup group = ProcessGroup.connect()) {
      train(group, IdxFiles.read(folder, "train"), IdxFiles.read(folder, "t10k"));
    } catch (IOException e) {
      System.err.printf(
          "Cannot read Fashion-MNIST from %s: %s. Install Debian's dataset-fashion-mnist, or name the folder with its four files by --data DIR.%n",
          folder, e.getMessage());
      System.exit(1);
    }
  }

  private static void train(ProcessGroup group, Dataset train, Dataset test) {
    SoftmaxModel model = new SoftmaxModel(train.features, train.classes);
    Tensor gradient = Tensor.of(model.gradient);
    int batch = BATCH_PER_RANK * group.size();
    double accuracy = 0;

    for (int epoch = 1; epoch <= EPOCHS; epoch++) {
      int[] order = shuffled(train.size(), epoch); // The same on every rank.
      for (int start = 0; start + batch <= order.length; start += batch) {
        int own = start + group.rank() * BATCH_PER_RANK;
        model.backward(train, Arrays.copyOfRange(order, own, own + BATCH_PER_RANK));
        group.allReduce(gradient, ReduceOp.AVG);
        model.step(0.2f / epoch);
      }
      accuracy = model.accuracy(group, test);
      if (group.rank() == 0) {
        System.out.printf(Locale.ROOT, "epoch %d: accuracy %.4f%n", epoch, accuracy);
      }
    }
    System.out.printf(
        Locale.ROOT,
        "test accuracy %.4f, identical weights %s%n",
        accuracy,
        model.checkIdentical(group));
  }

  private static int[] shuffled(int count, long seed) {
    List<Integer> order = new ArrayList<>(IntStream.range(0, count).boxed().toList());
    Collections.shuffle(order, new Random(seed));
    return order.stream().mapToInt(Integer::intValue).toArray();
  }
}
