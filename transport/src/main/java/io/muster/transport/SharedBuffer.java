package io.muster.transport;

import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Memory that one process writes, and others on its host read in place. Unlike a link, it is
 * written once however many read it, and what is on it stays until its owner overwrites it.
 *
 * <p>It is mapped whole, but takes memory only as its owner commits it. So it can grow without
 * telling its readers.
 */
public interface SharedBuffer extends AutoCloseable {
  /** Makes this process's shared buffers, and maps one peer's. */
  interface Factory {
    /**
     * Returns whether {@code bytes} could be committed, once {@code freedBytes} have been freed.
     */
    boolean hasRoom(long bytes, long freedBytes);

    /** Returns a new shared buffer, which has no pages yet; or null if none can be made. */
    @Nullable SharedBuffer create(long capacity);

    /**
     * Returns the peer's shared buffer, or null if it cannot be mapped or is larger than the limit.
     */
    @Nullable SharedBuffer map(long id, long maxBytes);
  }

  /** Returns the number by which peers map it. */
  long id();

  /** Returns its whole capacity. Only the owner may write, and nobody touches what has no pages. */
  MemorySegment memory();

  /** Returns how many of its first bytes have pages. Only the owner knows. */
  long committedBytes();

  /** Gives pages to its first bytes, or returns false if there is no room. For the owner. */
  boolean commit(long bytes);

  /**
   * Removes its name, once no further peer will map it. A killed owner then leaves nothing behind.
   */
  void unlink();

  /** Unmaps it here. Those who still have it mapped go on seeing what it last held. */
  @Override
  void close();
}
