package io.muster.transport.link.aeron;

import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import org.agrona.DirectBuffer;

/** The three terms of an Aeron log, as segments. */
final class TermSegments {
  private final ByteBuffer[] buffers = new ByteBuffer[3];
  private final MemorySegment[] segments = new MemorySegment[3];

  /** Returns the whole term that {@code view} is a part of. */
  @SuppressWarnings("ReferenceEquality")
  MemorySegment segmentOf(DirectBuffer view) {
    ByteBuffer term = view.byteBuffer();
    int i = 0;
    while (buffers[i] != term && buffers[i] != null) {
      i++;
    }
    if (buffers[i] == null) {
      buffers[i] = term;
      segments[i] = MemorySegment.ofBuffer(term.duplicate().clear());
    }
    return segments[i];
  }
}
