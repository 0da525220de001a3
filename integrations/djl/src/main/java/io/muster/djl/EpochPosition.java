package io.muster.djl;

/**
 * How far a job has trained, in terms that hold in another run and on another number of ranks.
 *
 * @param epoch how many passes of training have ended
 * @param offset how many samples of the next have been trained on
 * @param order which of the sampler's shuffles that pass has
 * @param samples a fingerprint of the dataset's size and the sampler's seed, or zero if it has no
 *     {@link ElasticSampler}
 */
record EpochPosition(long epoch, long offset, long order, long samples) {
  static EpochPosition startOf(long epoch) {
    return new EpochPosition(epoch, 0, 0, 0);
  }

  long[] toArray() {
    return new long[] {epoch, offset, order, samples};
  }

  static EpochPosition of(long[] array) {
    return new EpochPosition(array[0], array[1], array[2], array[3]);
  }
}
