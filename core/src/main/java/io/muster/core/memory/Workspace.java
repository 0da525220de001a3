package io.muster.core.memory;

import io.muster.core.DType;
import io.muster.core.ReduceOp;

/**
 * A collective's access to its tensors on the host, a piece at a time. When the output lies in the
 * input, the workspace saves each byte before it is first overwritten, so that an algorithm need
 * not know that it can be undone. One workspace serves one collective after another.
 */
public interface Workspace extends AutoCloseable {
  /** Returns a workspace for pieces of at most {@code maxPieceBytes}. */
  static Workspace create(int maxPieceBytes) {
    return new HostWorkspace(maxPieceBytes);
  }

  /** Bytes that can be read only into native memory. */
  interface Source {
    /** Fills {@code target} with what belongs at an offset of the output, or returns false. */
    boolean read(long outputOffset, Span target);
  }

  /**
   * Starts a collective.
   *
   * @param inPlace whether the output is the part of the input that this rank would send to itself
   */
  void begin(Memory input, Memory output, DType dtype, ReduceOp op, boolean inPlace);

  /** Fills {@code target} from a part of the input that has not been overwritten. */
  void readInput(long offset, Span target);

  /** Fills {@code target} from the output. */
  void readOutput(long offset, Span target);

  /** Writes {@code source} to the output. */
  void writeOutput(long offset, Span source);

  /** Fills a part of the output, or returns false, having spoilt it, if the source fails. */
  boolean fillOutput(long offset, int length, Source source);

  /** Returns where other processes of this host can read the input, or zero if they cannot. */
  long inputAddress();

  /** Likewise for the output. */
  long outputAddress();

  /** Copies a piece of the input to the output, unless they are the same bytes. */
  void copy(long inputOffset, long outputOffset, int length);

  /** Fills a part of the output with zeros. */
  void clear(long offset, long length);

  /**
   * Combines the operands in order, and writes the result to the output.
   *
   * @param operands one piece from each rank; the workspace puts the input's piece at {@code self}
   */
  void reduce(long inputOffset, long outputOffset, int length, Span[] operands, int self);

  /** Combines likewise, but into {@code target}, which is a frame. */
  void reduceInto(Span target, long inputOffset, Span[] operands, int self);

  /**
   * Returns how many times wider than the tensor a reduction over only some of the ranks is, or
   * zero if this one cannot be done in two steps.
   */
  int partialWidth();

  /**
   * Combines like {@link #reduceInto}, but only some of the ranks' pieces, into a partial result.
   */
  void reducePartly(Span target, long inputOffset, Span[] operands, int self);

  /** Combines partial results that cover all the {@code ranks}, and writes them to the output. */
  void reducePartials(long outputOffset, Span[] partials, int ranks);

  /** Restores the input to what it was at {@link #begin}. */
  void undo();

  /** Ends the collective, and lets go of its tensors. */
  void end();

  /** Frees the workspace's own memory. */
  @Override
  void close();
}
