package io.muster.core.memory;

import io.muster.core.DType;
import io.muster.core.ReduceOp;

/**
 * A collective's access to its tensors, a piece at a time. When the output is the input, the
 * workspace saves each byte before it is first overwritten, so that an algorithm need not know that
 * it can be undone. One workspace serves one collective after another.
 */
public interface Workspace extends AutoCloseable {
  /** Starts a collective. To work in place, pass the same object twice. */
  void begin(Memory input, Memory output, DType dtype);

  /** Fills {@code target} from a part of the input that has not been overwritten. */
  void readInput(long offset, Span target);

  /** Fills {@code target} from the output. */
  void readOutput(long offset, Span target);

  /** Writes {@code source} to the output. */
  void writeOutput(long offset, Span source);

  /**
   * Combines the first {@code count} operands in order, and writes the result to the output.
   *
   * @param operands one piece from each rank; the workspace puts the input's piece at {@code self}
   */
  void reduce(ReduceOp op, long offset, int length, Span[] operands, int count, int self);

  /** Restores the input to what it was at {@link #begin}. */
  void undo();

  /** Ends the collective, and lets go of its tensors. */
  void end();

  /** Frees the workspace's own memory. */
  @Override
  void close();
}
