package io.muster.examples;

import java.util.Arrays;
import java.util.Random;

/** Labelled samples, with the features of each in one row. */
final class Dataset {
  final int features;
  final int classes;
  final float[][] rows;
  final int[] labels;

  Dataset(int classes, float[][] rows, int[] labels) {
    this.features = rows[0].length;
    this.classes = classes;
    this.rows = rows;
    this.labels = labels;
  }

  int size() {
    return labels.length;
  }

  /**
   * Returns noisy points around one centre for each class. The centres do not depend on the seed.
   */
  static Dataset clusters(int size, int features, int classes, long seed) {
    Random fixed = new Random(0);
    double[][] centres = new double[classes][];
    Arrays.setAll(centres, _ -> fixed.doubles(features, -1, 1).toArray());
    Random random = new Random(seed);
    float[][] rows = new float[size][features];
    int[] labels = random.ints(size, 0, classes).toArray();
    for (int i = 0; i < size; i++) {
      for (int f = 0; f < features; f++) {
        rows[i][f] = (float) (centres[labels[i]][f] + random.nextGaussian());
      }
    }
    return new Dataset(classes, rows, labels);
  }
}
