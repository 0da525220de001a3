package io.muster.djl;

/**
 * A position in a program's reading of its datasets. A <em>pass</em> is one call of {@code
 * iterateDataset}. All ranks open the same passes, numbered from zero.
 *
 * @param offset how many samples of the pass all ranks together have been given
 * @param dataset a fingerprint of the dataset, or {@link #NO_DATASET} if the pass has not been
 *     opened
 */
record DataPosition(long pass, long offset, long dataset) {
  static final long NO_DATASET = Long.MIN_VALUE;

  /** Returns the position of a program that has yet to open this pass. */
  static DataPosition before(long pass) {
    return new DataPosition(pass, 0, NO_DATASET);
  }

  /**
   * Returns the position of a step that follows a training pass, such as one for leftover
   * gradients. No joiner is admitted at such a step: it could not tell whether the next such step
   * in its own program is the same one.
   */
  DataPosition afterTraining() {
    return new DataPosition(pass, 1, NO_DATASET);
  }

  boolean isAfterTraining() {
    return equals(afterTraining());
  }
}
