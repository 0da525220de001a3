package io.muster.djl;

/**
 * How far a program has come. All ranks open the same passes over datasets, numbered from zero.
 *
 * @param offset see {@link BatchSchedule}
 * @param dataset a fingerprint of what is being read, or {@link #NO_DATASET} before that pass
 */
record DataPosition(long pass, long offset, long dataset) {
  static final long NO_DATASET = Long.MIN_VALUE;

  /**
   * Marks a step that follows a training pass, as for gradients left over. Nobody is admitted
   * there: a joiner could not tell whether the next such step of its program is that same one.
   */
  DataPosition afterTraining() {
    return new DataPosition(pass, 1, NO_DATASET);
  }

  boolean isAfterTraining() {
    return equals(afterTraining());
  }
}
