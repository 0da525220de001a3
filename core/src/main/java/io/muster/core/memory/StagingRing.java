package io.muster.core.memory;

import io.muster.core.MusterException;
import java.lang.foreign.MemorySegment;

/**
 * A few buffers of one size, through which bytes leave a device or reach it. Copies run in the
 * background, at most one for each buffer.
 */
public interface StagingRing extends AutoCloseable {
  /**
   * The buffers of a ring: enough for a copy, a transfer and another copy to overlap, and one to
   * spare.
   */
  int BUFFERS = 4;

  /** The length of a shared staging ring's handle. */
  int HANDLE_BYTES = 80;

  /**
   * What {@link #unload} throws if it is another process's memory that fails, and not the device.
   */
  final class Unreadable extends MusterException {
    public Unreadable(MusterException cause) {
      super(String.valueOf(cause.getMessage()), cause);
    }
  }

  /** A staging ring that the host can read and write. */
  interface Pinned extends StagingRing {
    /** Returns the memory of a buffer. */
    MemorySegment buffer(int buffer);
  }

  /** A staging ring that other ranks on this host can map. */
  interface Shared extends StagingRing {
    /** Returns what other ranks pass to {@link Device#importStagingRing}. */
    byte[] handle();
  }

  /** Starts a copy from the device's memory into a buffer. */
  void load(int buffer, Memory source, long offset, int length);

  /** Starts a copy from a buffer into the device's memory. */
  void unload(int buffer, Memory target, long offset, int length);

  /** Returns whether a buffer's copy has ended. */
  boolean isDone(int buffer);

  @Override
  void close();
}
