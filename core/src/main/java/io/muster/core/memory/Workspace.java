package io.muster.core.memory;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.reduce.Kernels;
import io.muster.core.reduce.Reducer;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/**
 * A collective's access to its tensors on the host, a piece at a time. When the output lies in the
 * input, the workspace saves each byte before it is first overwritten, so that an algorithm need
 * not know that it can be undone. One workspace serves one collective after another.
 *
 * <p>A kernel is for one kind of memory, and of the arrays only {@code float[]} has one. A piece of
 * another passes through scratch space, which is small enough to stay in cache. So does a piece of
 * a {@link Concatenation}.
 */
public final class Workspace implements AutoCloseable {
  /** Bytes that can be read only into native memory. */
  public interface Source {
    /** Fills {@code target} with what belongs at an offset of the output, or returns false. */
    boolean read(long outputOffset, Span target);
  }

  /** Room for an undo copy beyond this is kept only while calls that need it recur. */
  public static final long KEPT_BYTES = 64 << 20;

  /** After so many calls without one, they no longer do. */
  public static final int PATIENCE_CALLS = 1024;

  private final UndoCopy undo = new UndoCopy();
  private final Span own = new Span();
  private final Span result = new Span();
  private final int maxPieceBytes;
  private final Span inputScratch;
  private final Span outputScratch;
  private final Reducer reducer;

  private Memory input = HostMemory.EMPTY;
  private Memory output = HostMemory.EMPTY;
  private DType dtype = DType.INT8;
  private ReduceOp op = ReduceOp.SUM;
  private boolean inPlace;

  /** Windows on each operand and then on the target, for a piece of several dtypes. */
  private Span[] parts = new Span[0];

  /** Creates a workspace for pieces of at most {@code maxPieceBytes}. */
  public Workspace(int maxPieceBytes) {
    this.maxPieceBytes = maxPieceBytes;
    inputScratch = Span.allocate(maxPieceBytes);
    outputScratch = Span.allocate(maxPieceBytes);
    reducer = new Reducer(Kernels::best);
  }

  /**
   * Starts a collective.
   *
   * @param inPlace whether the output is the part of the input that this rank would send to itself
   */
  public void begin(Memory input, Memory output, DType dtype, ReduceOp op, boolean inPlace) {
    this.input = input;
    this.output = output;
    if (this.dtype != dtype || this.op != op) {
      this.dtype = dtype;
      this.op = op;
    }
    this.inPlace = inPlace;
  }

  public boolean isInPlace() {
    return inPlace;
  }

  /** Frees the undo buffer, and makes the copies that fit in this memory. Nothing may be saved. */
  public void keepUndoCopiesIn(MemorySegment lent) {
    undo.borrow(lent);
  }

  /** Returns whether this collective has an undo copy, and makes it in that memory. */
  public boolean isUndoCopyLent() {
    return inPlace && undo.isBorrowedFor(output);
  }

  /** Fills {@code target} from a part of the input that has not been overwritten. */
  public void readInput(long offset, Span target) {
    input.read(offset, target);
  }

  /** Fills {@code target} from the output. */
  public void readOutput(long offset, Span target) {
    output.read(offset, target);
  }

  /** Saves the output up to an offset, if it is in place. Writing does that unasked. */
  public void prepareOutput(long end) {
    if (inPlace) {
      undo.saveUpTo(output, end);
    }
  }

  /** Writes {@code source} to the output. */
  public void writeOutput(long offset, Span source) {
    prepareOutput(offset + source.length());
    output.write(offset, source);
  }

  /** Fills a part of the output, or returns false, having spoilt it, if the source fails. */
  public boolean fillOutput(long offset, int length, Source source) {
    prepareOutput(offset + length);
    if (isNative(output)) {
      return source.read(offset, result.point(output.segment(), offset, length));
    }
    for (int done = 0; done < length; done += maxPieceBytes) {
      if (!source.read(
          offset + done, outputScratch.resize(Math.min(maxPieceBytes, length - done)))) {
        return false;
      }
      output.write(offset + done, outputScratch);
    }
    return true;
  }

  /** Returns where other processes of this host can read the input, or zero if they cannot. */
  public long inputAddress() {
    if (!input.isAlive()) {
      throw new IllegalStateException("Already closed");
    }
    return isNative(input) ? input.segment().address() : 0;
  }

  /** Copies a piece of the input to the output, unless they are the same bytes. */
  public void copy(long inputOffset, long outputOffset, int length) {
    if (input != output && !input.overlaps(output)) {
      output.write(outputOffset, own.point(input.segment(), inputOffset, length));
      own.point(MemorySegment.NULL, 0, 0); // It may be an array, which must not be kept alive.
    }
  }

  /** Fills a part of the output with zeros. */
  public void clear(long offset, long length) {
    outputScratch.segment().fill((byte) 0);
    for (long done = 0; done < length; done += maxPieceBytes) {
      writeOutput(
          offset + done, outputScratch.resize((int) Math.min(maxPieceBytes, length - done)));
    }
  }

  /**
   * Combines the operands in order, and writes the result to the output.
   *
   * @param operands one piece from each rank; the workspace puts the input's piece at {@code self}
   */
  public void reduce(long inputOffset, long outputOffset, int length, Span[] operands, int self) {
    prepareOutput(outputOffset + length);
    if (dtype == DType.FLOAT32
        && operands.length > 1
        && output instanceof HostMemory host
        && host.floats != null) {
      if (!inPlace) {
        copy(inputOffset, outputOffset, length);
      }
      int first = (int) ((host.address() + outputOffset) / Float.BYTES);
      reducer.foldIntoArray(op, operands, self, host.floats, first, outputScratch.resize(length));
      return;
    }
    // A peer's reading takes the saved piece out of this core's cache, so the tensor is the better
    // source. But the result would overwrite that before the turn of a later operand.
    operands[self] =
        inPlace && !(isNative(output) && Reducer.readsBeforeWriting(self))
            ? own.point(undo.saved(), outputOffset, length)
            : inputPiece(inputOffset, length);
    if (isNative(output)) {
      fold(inputOffset, operands, result.point(output.segment(), outputOffset, length));
    } else {
      fold(inputOffset, operands, outputScratch.resize(length));
      output.write(outputOffset, outputScratch);
    }
  }

  /** Combines likewise, but into {@code target}, which is native. */
  public void reduceInto(Span target, long inputOffset, Span[] operands, int self) {
    operands[self] = inputPiece(inputOffset, target.length());
    fold(inputOffset, operands, target);
  }

  /**
   * Returns how many times wider than the tensor a reduction over only some of the ranks is, or
   * zero if this one cannot be done in two steps.
   */
  public int partialWidth() {
    boolean mixed =
        input instanceof Concatenation fused && fused.bytesOfOneDtype(0) < fused.byteSize();
    return mixed ? 0 : Reducer.partialWidth(firstDtype(), op);
  }

  private DType firstDtype() {
    return input instanceof Concatenation fused ? fused.dtypeAt(0) : dtype;
  }

  /**
   * Combines like {@link #reduceInto}, but only some of the ranks' pieces, into a partial result.
   */
  public void reducePartly(Span target, long inputOffset, Span[] operands, int self) {
    operands[self] = inputPiece(inputOffset, target.length() / partialWidth());
    reducer.foldPartly(firstDtype(), op, operands, target);
  }

  /** Combines partial results that cover all the {@code ranks}, and writes them to the output. */
  public void reducePartials(long outputOffset, Span[] partials, int ranks) {
    outputScratch.resize(partials[0].length() / partialWidth());
    reducer.foldPartials(firstDtype(), op, partials, ranks, outputScratch);
    writeOutput(outputOffset, outputScratch);
  }

  private static boolean isNative(Memory memory) {
    return memory instanceof HostMemory host && host.segment().isNative();
  }

  private Span inputPiece(long offset, int length) {
    if (isNative(input)) {
      return own.point(input.segment(), offset, length);
    }
    if (input == output && undo.covers(offset + length)) {
      return own.point(undo.saved(), offset, length);
    }
    input.read(offset, inputScratch.resize(length));
    return inputScratch;
  }

  private void fold(long offset, Span[] operands, Span target) {
    if (!(input instanceof Concatenation fused)) {
      reducer.fold(dtype, op, operands, operands.length, target);
    } else if (fused.bytesOfOneDtype(offset) >= target.length()) {
      reducer.fold(fused.dtypeAt(offset), op, operands, operands.length, target);
    } else {
      foldByDtype(fused, offset, operands, target);
    }
  }

  private void foldByDtype(Concatenation fused, long offset, Span[] operands, Span target) {
    if (parts.length <= operands.length) {
      parts = new Span[operands.length + 1];
      Arrays.setAll(parts, _ -> new Span());
    }
    for (int done = 0, length; done < target.length(); done += length) {
      length = (int) Math.min(target.length() - done, fused.bytesOfOneDtype(offset + done));
      for (int i = 0; i < operands.length; i++) {
        parts[i].pointInto(operands[i], done, length);
      }
      reducer.fold(
          fused.dtypeAt(offset + done),
          op,
          parts,
          operands.length,
          parts[operands.length].pointInto(target, done, length));
    }
  }

  /** Restores the input to what it was at {@link #begin}. */
  public void undo() {
    undo.restore(output);
  }

  /** Ends the collective, and lets go of its tensors. */
  public void end() {
    undo.forget();
    input = HostMemory.EMPTY;
    output = HostMemory.EMPTY;
  }

  /** Frees the workspace's own memory. */
  @Override
  public void close() {
    undo.close();
  }
}
