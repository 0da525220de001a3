package io.muster.transport.device;

import io.muster.core.memory.Memory;

/**
 * Consecutive bytes of a transfer, as they lie in one rank's memory.
 *
 * @param period after how many bytes they start again at the offset; a multiple of any chunk
 */
public record Extent(Memory memory, long offset, long length, long period) {
  /** Returns an extent that does not wrap around. */
  public static Extent of(Memory memory, long offset, long length) {
    return new Extent(memory, offset, length, Long.MAX_VALUE);
  }
}
