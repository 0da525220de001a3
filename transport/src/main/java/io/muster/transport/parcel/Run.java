package io.muster.transport.parcel;

import io.muster.core.memory.Memory;

/**
 * Consecutive bytes of a shipment, as they lie in one rank's memory.
 *
 * @param period after how many bytes they start again at the offset; a multiple of any parcel
 */
public record Run(Memory memory, long offset, long length, long period) {
  /** Returns a run that does not wrap around. */
  public static Run of(Memory memory, long offset, long length) {
    return new Run(memory, offset, length, Long.MAX_VALUE);
  }
}
