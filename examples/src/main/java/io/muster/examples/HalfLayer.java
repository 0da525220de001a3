package io.muster.examples;

import java.util.Arrays;
import java.util.Random;

/**
 * Half the outputs of a square linear layer. Activations are laid out by feature, then by sample,
 * so that all-gathering two halves gives the whole.
 */
final class HalfLayer {
  static final int WIDTH = 32;
  static final int BATCH = 16;
  static final int ACTIVATIONS = WIDTH * BATCH;

  private static final int ROWS = WIDTH / 2;
  private static final int WEIGHTS = ROWS * WIDTH;
  private static final float LEARNING_RATE = 0.03f;

  private final int firstRow;
  final float[] weights = new float[WEIGHTS];
  private final float[] gradient = new float[WEIGHTS];

  /** Creates a rank's half, with its first weights. Even ranks have first halves. */
  HalfLayer(int rank) {
    firstRow = rank % 2 * ROWS;
    Random random = new Random(rank);
    for (int w = 0; w < WEIGHTS; w++) {
      weights[w] = (float) (random.nextGaussian() / Math.sqrt(WIDTH));
    }
  }

  static float[] features(Dataset data, int firstSample) {
    float[] input = new float[ACTIVATIONS];
    for (int i = 0; i < ACTIVATIONS; i++) {
      input[i] = data.rows[firstSample + i % BATCH][i / BATCH];
    }
    return input;
  }

  /** Returns this half of the layer's output. */
  float[] forward(float[] input) {
    float[] output = new float[ROWS * BATCH];
    for (int w = 0; w < WEIGHTS; w++) {
      for (int sample = 0; sample < BATCH; sample++) {
        output[w / WIDTH * BATCH + sample] += weights[w] * input[w % WIDTH * BATCH + sample];
      }
    }
    return output;
  }

  /** Takes the gradient of the whole output, and returns this half's share of the input's. */
  float[] backward(float[] input, float[] outputGradient) {
    float[] inputGradient = new float[ACTIVATIONS];
    for (int w = 0; w < WEIGHTS; w++) {
      for (int sample = 0; sample < BATCH; sample++) {
        float downstream = outputGradient[(firstRow + w / WIDTH) * BATCH + sample];
        gradient[w] += downstream * input[w % WIDTH * BATCH + sample];
        inputGradient[w % WIDTH * BATCH + sample] += downstream * weights[w];
      }
    }
    return inputGradient;
  }

  void zeroGradient() {
    Arrays.fill(gradient, 0);
  }

  void update() {
    for (int w = 0; w < WEIGHTS; w++) {
      weights[w] -= LEARNING_RATE * gradient[w];
    }
  }

  /** Zeroes the values wherever the mask is not positive: a ReLU, forwards or backwards. */
  static void rectify(float[] values, float[] mask) {
    for (int i = 0; i < values.length; i++) {
      values[i] = mask[i] > 0 ? values[i] : 0;
    }
  }

  /** Replaces logits with the gradient of their mean cross-entropy, and returns that loss. */
  static double toLossGradient(float[] logits, Dataset data, int firstSample) {
    double loss = 0;
    for (int sample = 0; sample < BATCH; sample++) {
      double total = 0;
      for (int i = sample; i < ACTIVATIONS; i += BATCH) {
        total += StrictMath.exp(logits[i]);
      }
      int right = data.labels[firstSample + sample] * BATCH + sample;
      loss += (Math.log(total) - logits[right]) / BATCH;
      for (int i = sample; i < ACTIVATIONS; i += BATCH) {
        logits[i] = (float) (StrictMath.exp(logits[i]) / total - (i == right ? 1 : 0)) / BATCH;
      }
    }
    return loss;
  }
}
