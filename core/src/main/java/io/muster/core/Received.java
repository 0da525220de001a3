package io.muster.core;

import java.util.Objects;

/**
 * What a rank has been sent in an all-to-all whose counts only the senders knew. It owns its data,
 * which only {@link #close} frees.
 */
public final class Received implements AutoCloseable {
  private final Tensor data;

  /** Where each slot's block starts, and then where the last one ends. */
  private final long[] starts;

  private final Outcome outcome;

  /** Creates a result. Programs get theirs from a collective. */
  public Received(Tensor data, long[] counts, Outcome outcome) {
    this.data = data;
    this.outcome = outcome;
    starts = new long[counts.length + 1];
    for (int slot = 0; slot < counts.length; slot++) {
      starts[slot + 1] = starts[slot] + counts[slot];
    }
  }

  /** Returns all the blocks, end to end in rank order, on the device of the input. */
  public Tensor data() {
    return data;
  }

  /** Returns a view of one rank's block. It is empty if that rank is no contributor. */
  public Tensor from(int rank) {
    Objects.checkIndex(rank, starts.length - 1);
    return data.slice(starts[rank], starts[rank + 1] - starts[rank]);
  }

  /** Returns the elements of each slot's block. They are the send counts of the way back. */
  public long[] counts() {
    long[] counts = new long[starts.length - 1];
    for (int slot = 0; slot < counts.length; slot++) {
      counts[slot] = starts[slot + 1] - starts[slot];
    }
    return counts;
  }

  /** Returns how the collective ended. */
  public Outcome outcome() {
    return outcome;
  }

  @Override
  public void close() {
    data.close();
  }

  @Override
  public String toString() {
    return "Received[data=" + data + ", " + outcome + "]";
  }
}
