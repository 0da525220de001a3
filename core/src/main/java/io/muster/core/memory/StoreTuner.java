package io.muster.core.memory;

/**
 * Chooses how to write memory that other processes will read: through the cache, or with streaming
 * (non-temporal) stores, which go to main memory.
 *
 * <p>If the writer and its readers share a cache, streaming doubles the time of an all-reduce. If
 * they are on different sockets or core complexes, it halves it, because a cached store must first
 * take its line from the readers. The scheduler decides which it is, and a virtual machine hides
 * that. So the tuner times the writes, and now and then tries the other kind.
 */
final class StoreTuner {
  /** Shorter writes are not worth reading the clock for. */
  static final int MIN_TIMED_BYTES = 16 << 10;

  /** A trial is long enough to pass over the same memory a few times, and so to fill the cache. */
  static final int TRIAL_WRITES = 128;

  static final int WRITES_PER_PERIOD = 32 * TRIAL_WRITES;

  /** Streaming makes reading slower, so writing must gain by this factor. */
  private static final double STREAMING_HANDICAP = 1.75;

  /** How far one write moves an average. */
  private static final double WEIGHT = 1.0 / 16;

  /**
   * Moving averages of nanoseconds per byte: of cached stores, then of streaming ones. They start
   * higher than any real one, and equal.
   */
  private final double[] costs = {2, 2};

  /** The first trial follows as many writes through the cache. */
  private int writes = WRITES_PER_PERIOD - TRIAL_WRITES;

  private boolean streaming;

  boolean isStreaming() {
    return streaming;
  }

  /** Takes the time of a write of the kind that {@link #isStreaming} has asked for. */
  void onWritten(int bytes, long tookNs) {
    int kind = streaming ? 1 : 0;
    // A write in which the thread lost its core says little.
    costs[kind] += WEIGHT * Math.min((double) tookNs / bytes - costs[kind], costs[kind]);
    writes = (writes + 1) % WRITES_PER_PERIOD;
    if (writes == 0) {
      streaming = !streaming;
    } else if (writes >= TRIAL_WRITES) {
      streaming = costs[1] * STREAMING_HANDICAP < costs[0];
    }
  }
}
