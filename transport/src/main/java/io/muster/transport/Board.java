package io.muster.transport;

import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Memory that one process writes, and others on its host read in place. Unlike a link, it is
 * written once however many read it, and what is on it stays until its owner overwrites it.
 */
public interface Board extends AutoCloseable {
  /** Makes this process's boards, and maps one peer's. */
  interface Maker {
    /** Returns whether a board would fit, once one of {@code freedBytes} has been closed. */
    boolean hasRoom(long bytes, long freedBytes);

    /** Returns a new board, or null if there is no room for it. */
    @Nullable Board create(long bytes);

    /** Returns the peer's board, or null if it cannot be mapped or is larger than the limit. */
    @Nullable Board map(long id, long maxBytes);
  }

  /** Returns the number by which peers map it. */
  long id();

  /** Returns its bytes, which only the owner may write. */
  MemorySegment memory();

  /** Says that no further peer will map it, so that a killed owner need leave nothing behind. */
  void unlist();

  /** Unmaps it here. Those who still have it mapped go on seeing what it last held. */
  @Override
  void close();
}
