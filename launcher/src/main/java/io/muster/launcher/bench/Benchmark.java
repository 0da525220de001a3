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
  ALL_REDUCE_OUT,
  /** With a separate output. */
  SCAN,
  EXCLUSIVE_SCAN,
  /** In place, by a sum that is written as a custom reduction. */
  ALL_REDUCE_CUSTOM,
  ALL_TO_ALL_DYNAMIC,
  ALL_GATHER_LIST,
  GATHER_LIST,
  REDUCE_SCATTER_LIST,
  SCATTER_LIST,
  ALL_TO_ALL_LIST,
  /** Ping-pong of byte arrays. */
  SEND_RECV_BYTES,
  /** Ping-pong in which a probe comes before each receive. */
  PROBE_RECV;

  static final int FUSED_TENSORS = 16;

  /** Returns the basic operation that moves the same data, and so gives the same result. */
  Benchmark basic() {
    return switch (this) {
      case ALL_REDUCE_ALL, ALL_REDUCE_CUSTOM -> ALL_REDUCE;
      case ALL_GATHER_BYTES, ALL_GATHER_LIST -> ALL_GATHER;
      case GATHER_LIST -> GATHER;
      case REDUCE_SCATTER_LIST -> REDUCE_SCATTER;
      case SCATTER_LIST -> SCATTER;
      case ALL_TO_ALL_V, ALL_TO_ALL_DYNAMIC, ALL_TO_ALL_LIST -> ALL_TO_ALL;
      case SEND_RECV_BYTES, PROBE_RECV -> SEND_RECV;
      default -> this;
    };
  }

  /** Returns the input's elements, for a size of {@code count}. Blocks are rounded up. */
  long inputCount(long count, int ranks) {
    long block = Math.ceilDiv(count, ranks);
    return switch (basic()) {
      case ALL_GATHER, GATHER -> block;
      case REDUCE_SCATTER, SCATTER, ALL_TO_ALL -> block * ranks;
      default -> count;
    };
  }

  /** Returns the output's elements, or -1 if it works in place. */
  long outputCount(long count, int ranks) {
    long block = Math.ceilDiv(count, ranks);
    return switch (basic()) {
      case REDUCE_SCATTER, SCATTER -> block;
      case ALL_GATHER, GATHER, ALL_TO_ALL -> block * ranks;
      case ALL_REDUCE_OUT, BATCH_RING, BROADCAST_BYTES, COPY, SCAN, EXCLUSIVE_SCAN -> count;
      default -> -1;
    };
  }

  /** Returns how many timed operations one run is. */
  int trips() {
    return basic() == SEND_RECV ? 2 : 1;
  }

  /** Returns bus bandwidth over algorithm bandwidth, as nccl-tests defines it. */
  double busFactor(int ranks) {
    return switch (basic()) {
      case SCAN, EXCLUSIVE_SCAN -> 1;
      case ALL_REDUCE, ALL_REDUCE_OUT -> 2.0 * (ranks - 1) / ranks;
      case REDUCE, BROADCAST, BROADCAST_BYTES, BARRIER, SEND_RECV, BATCH_RING, COPY -> 1;
      default -> (ranks - 1.0) / ranks;
    };
  }
}
