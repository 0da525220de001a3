package io.muster.examples;

import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import java.util.Arrays;

/** Softmax regression. Its parameters are one array, so that one collective covers them all. */
final class SoftmaxModel {
  /** For each class, a weight for each feature and then a bias. */
  final float[] weights;

  final float[] gradient;

  private final int features;
  private final double[] scores;

  SoftmaxModel(int features, int classes) {
    this.features = features;
    weights = new float[classes * (features + 1)];
    gradient = new float[weights.length];
    scores = new double[classes];
  }

  /** Sets {@link #gradient} to the mean over a batch of samples, and returns their mean loss. */
  double backward(Dataset data, int[] batch) {
    Arrays.fill(gradient, 0);
    double loss = 0;
    for (int sample : batch) {
      float[] row = data.rows[sample];
      double top = scores[predict(row)];
      double total = 0;
      for (int c = 0; c < scores.length; c++) {
        scores[c] = Math.exp(scores[c] - top);
        total += scores[c];
      }
      loss -= Math.log(scores[data.labels[sample]] / total);
      for (int c = 0; c < scores.length; c++) {
        float error =
            (float) (scores[c] / total - (c == data.labels[sample] ? 1 : 0)) / batch.length;
        int start = c * (features + 1);
        for (int f = 0; f < features; f++) {
          gradient[start + f] += error * row[f];
        }
        gradient[start + features] += error;
      }
    }
    return loss / batch.length;
  }

  void step(float learningRate) {
    for (int i = 0; i < weights.length; i++) {
      weights[i] -= learningRate * gradient[i];
    }
  }

  /** Returns the likeliest class, and leaves every class's score in {@link #scores}. */
  private int predict(float[] row) {
    int best = 0;
    for (int c = 0; c < scores.length; c++) {
      int start = c * (features + 1);
      float score = weights[start + features];
      for (int f = 0; f < features; f++) {
        score += weights[start + f] * row[f];
      }
      scores[c] = score;
      best = score > scores[best] ? c : best;
    }
    return best;
  }

  /** Returns the share of samples that it gets right. Each rank tests a part. A collective. */
  double accuracy(ProcessGroup group, Dataset data) {
    long[] rightAndTested = new long[2];
    for (int i = group.rank(); i < data.size(); i += group.size()) {
      rightAndTested[0] += predict(data.rows[i]) == data.labels[i] ? 1 : 0;
      rightAndTested[1]++;
    }
    group.allReduce(Tensor.of(rightAndTested), ReduceOp.SUM);
    return (double) rightAndTested[0] / rightAndTested[1];
  }

  /**
   * Throws unless this rank's weights are, bit for bit, rank 0's. Returns their hash. A collective.
   */
  String checkIdentical(ProcessGroup group) {
    float[] roots = weights.clone();
    group.broadcast(Tensor.of(roots), 0);
    if (!Arrays.equals(roots, weights)) {
      throw new IllegalStateException("The weights differ from those of rank 0.");
    }
    return "%08x".formatted(Arrays.hashCode(weights));
  }
}
