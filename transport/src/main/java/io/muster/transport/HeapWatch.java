package io.muster.transport;

import java.lang.ref.SoftReference;
import java.util.concurrent.TimeUnit;

/**
 * Tells when the heap is full, before Muster itself runs out of memory. The JVM clears every soft
 * reference before it throws an {@link OutOfMemoryError}, so the heap has not been full while this
 * class's is intact. Any thread may call it.
 */
final class HeapWatch {
  /** Far more than a duty cycle or a tick allocates. */
  private static final int RESERVE_BYTES = 256 * 1024;

  /** An allocation that fails costs a full collection. */
  private static final long RETRY_NS = TimeUnit.MILLISECONDS.toNanos(100);

  /** After this long the heap is taken to be as free as it will get. */
  private static final long MAX_FULL_NS = TimeUnit.SECONDS.toNanos(10);

  private volatile SoftReference<byte[]> reserve = new SoftReference<>(new byte[RESERVE_BYTES]);
  private boolean wasFull;
  private long fullSinceNs;
  private long triedNs;

  /**
   * Returns whether the heap is full, and it is still worth waiting for the program to free some.
   */
  boolean isFull() {
    return reserve.get() == null && isStillFull();
  }

  private synchronized boolean isStillFull() {
    return reserve.get() == null && !tryToRenew() && System.nanoTime() - fullSinceNs < MAX_FULL_NS;
  }

  private boolean tryToRenew() {
    if (wasFull && System.nanoTime() - triedNs < RETRY_NS) {
      return false;
    }
    try {
      reserve = new SoftReference<>(new byte[RESERVE_BYTES]);
      wasFull = false;
    } catch (OutOfMemoryError e) {
      triedNs = System.nanoTime();
      fullSinceNs = wasFull ? fullSinceNs : triedNs;
      wasFull = true;
    }
    return !wasFull;
  }
}
