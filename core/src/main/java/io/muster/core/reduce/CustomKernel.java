package io.muster.core.reduce;

import io.muster.core.CustomReduction;
import io.muster.core.MusterException;
import io.muster.core.memory.Span;
import java.lang.foreign.MemorySegment;

/**
 * Runs the function of a {@link CustomReduction}. It is given only copies, so it finds them
 * aligned, and can harm neither a tensor nor a link. Not thread-safe.
 */
final class CustomKernel {
  /** The two runs stay in the nearest cache. */
  private static final int RUN_BYTES = 16 << 10;

  private final MemorySegment left = MemorySegment.ofArray(new long[RUN_BYTES / Long.BYTES]);
  private final MemorySegment right = MemorySegment.ofArray(new long[RUN_BYTES / Long.BYTES]);
  private final Span part = new Span();

  /**
   * Sets the output to {@code operands[0] op operands[1] op ...}. Any operand may be the output.
   */
  void reduce(CustomReduction reduction, Span[] operands, Destination destination) {
    Span output = destination.output;
    int runBytes = RUN_BYTES - RUN_BYTES % reduction.elementBytes();
    assert output.length() % reduction.elementBytes() == 0 : "a chunk ends within an element";
    destination.saveOutput();
    for (int done = 0; done < output.length(); done += runBytes) {
      int bytes = Math.min(runBytes, output.length() - done);
      part.pointInto(operands[0], done, bytes).copyTo(left, 0);
      for (int i = 1; i < operands.length; i++) {
        part.pointInto(operands[i], done, bytes).copyTo(right, 0);
        combine(reduction, bytes);
      }
      part.pointInto(output, done, bytes).copyFrom(left, 0);
    }
    part.clear();
    destination.mirrorOutput();
  }

  /** Whatever the function throws must fail only the collective, and not the rank. */
  private void combine(CustomReduction reduction, int bytes) {
    try {
      reduction.combine(left.asSlice(0, bytes), right.asSlice(0, bytes).asReadOnly());
    } catch (Throwable thrown) {
      throw new MusterException("its function threw " + thrown, thrown);
    }
  }
}
