package io.muster.transport;

import io.muster.core.memory.Memory;
import io.muster.core.memory.Span;

/**
 * A way in which two ranks read each other's memory, so that the bytes need not cross their link.
 * One rank <em>exports</em> some bytes, and sends the other their {@link RemoteKey}. Nobody ever
 * writes to another's memory, so a rank that is paused and dropped can corrupt nothing.
 *
 * <p>Exports and reads may complete in the background. What has been read can be trusted only once
 * the exporter has said that the bytes stayed as they were.
 */
public interface RemoteMemory {
  /** The ways. The ordinal is a part of each key. */
  enum Kind {
    /** Each rank has mapped the other's shared heap. */
    MAPPED,
    /** The kernel copies from any memory off the heap. */
    CROSS_MEMORY,
    /** A device copies from another's staging ring. */
    DEVICE
  }

  /** Exports nothing, and reads nothing. */
  RemoteMemory NONE =
      new RemoteMemory() {
        @Override
        public boolean canExport(Memory source) {
          return false;
        }

        @Override
        public void startExport(Memory source, long offset, long length, RemoteKey key) {
          throw new AssertionError("It has no memory to export.");
        }

        @Override
        public boolean startRead(RemoteKey key, long skip, Memory target, long offset, int length) {
          return false;
        }
      };

  /** Returns whether the peer should be able to read this memory. */
  boolean canExport(Memory source);

  /**
   * Starts to export a range, or its first part, and fills in the key, which says how long that is.
   */
  void startExport(Memory source, long offset, long length, RemoteKey key);

  /** Returns whether an export is complete, so that its key may be sent. */
  default boolean isExported(RemoteKey key) {
    return true;
  }

  /** Notes that the peer could not read an export, so that no more are tried. */
  default void onRefused() {}

  /**
   * Returns how much to read at once. The default stays in the cache, and keeps no other peer
   * waiting.
   */
  default int maxReadBytes() {
    return 256 << 10;
  }

  /**
   * Starts to read the peer's bytes. Returns false if it cannot, and no read is then under way.
   *
   * @param skip how many of the key's bytes to leave out
   */
  boolean startRead(RemoteKey key, long skip, Memory target, long offset, int length);

  /** Returns whether the reads of a key are complete. */
  default boolean isRead(RemoteKey key) {
    return true;
  }

  /**
   * Points a span at the peer's bytes where they lie, or returns false if they are not mapped here.
   */
  default boolean pointAt(RemoteKey key, Span span) {
    return false;
  }
}
