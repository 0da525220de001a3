package io.muster.launcher.bench;

/**
 * An operation to time. Its size is that of the larger tensor, as in nccl-tests, and its root is
 * rank 0. Reductions are sums.
 */
public enum Benchmark {
  /** In place. */
  ALL_REDUCE,
  /** In {@link #FUSED_TENSORS} parts. */
  ALL_REDUCE_ALL,
  REDUCE,
  BROADCAST,
  ALL_GATHER,
  REDUCE_SCATTER,
  GATHER,
  SCATTER,
  ALL_TO_ALL,
  /** The form that takes counts. */
  ALL_TO_ALL_V,
  BROADCAST_BYTES,
  ALL_GATHER_BYTES,
  BARRIER,
  /** Ping-pong between ranks 0 and 1. The time is for one way. */
  SEND_RECV,
  /** Each rank sends to the next and receives from the previous, in one batch. */
  BATCH_RING,
  /** Each rank copies one of its tensors to another: the limit that memory sets. */
  COPY,
  /** An all-reduce with a separate output. */
  ALL_REDUCE_OUT;

  static final int FUSED_TENSORS = 16;

  /** Returns the input's elements, for a size of {@code count}. Blocks are rounded up. */
  long inputCount(long count, int ranks) {
    long block = Math.ceilDiv(count, ranks);
    return switch (this) {
      case ALL_GATHER, GATHER, ALL_GATHER_BYTES -> block;
      case REDUCE_SCATTER, SCATTER, ALL_TO_ALL, ALL_TO_ALL_V -> block * ranks;
      default -> count;
    };
  }

  /** Returns the output's elements, or -1 if it works in place. */
  long outputCount(long count, int ranks) {
    long block = Math.ceilDiv(count, ranks);
    return switch (this) {
      case REDUCE_SCATTER, SCATTER -> block;
      case ALL_GATHER, GATHER, ALL_GATHER_BYTES, ALL_TO_ALL, ALL_TO_ALL_V -> block * ranks;
      case ALL_REDUCE_OUT, BATCH_RING, BROADCAST_BYTES, COPY -> count;
      default -> -1;
    };
  }

  /** Returns how many timed operations one run is. */
  int trips() {
    return this == SEND_RECV ? 2 : 1;
  }

  /** Returns bus bandwidth over algorithm bandwidth, as nccl-tests defines it. */
  double busFactor(int ranks) {
    return switch (this) {
      case ALL_REDUCE, ALL_REDUCE_OUT, ALL_REDUCE_ALL -> 2.0 * (ranks - 1) / ranks;
      case REDUCE, BROADCAST, BROADCAST_BYTES, BARRIER, SEND_RECV, BATCH_RING, COPY -> 1;
      default -> (ranks - 1.0) / ranks;
    };
  }
}
