package io.muster.core.memory;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.reduce.Kernels;
import io.muster.core.reduce.Reducer;
import java.lang.foreign.MemorySegment;

/**
 * The workspace for host memory.
 *
 * <p>Kernels never see the heap: a vector loop that has met both heap and native segments runs
 * several times slower on both. A piece of an array passes through scratch space instead, which is
 * small enough to stay in cache. So does a piece of a {@link Concatenation}.
 */
final class HostWorkspace implements Workspace {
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

  HostWorkspace(int maxPieceBytes) {
    this.maxPieceBytes = maxPieceBytes;
    inputScratch = Span.allocate(maxPieceBytes);
    outputScratch = Span.allocate(maxPieceBytes);
    reducer = new Reducer(Kernels.best());
  }

  @Override
  public void begin(Memory input, Memory output, DType dtype, ReduceOp op, boolean inPlace) {
    this.input = input;
    this.output = output;
    if (this.dtype != dtype || this.op != op) {
      this.dtype = dtype;
      this.op = op;
    }
    this.inPlace = inPlace;
  }

  @Override
  public void readInput(long offset, Span target) {
    input.read(offset, target);
  }

  @Override
  public void readOutput(long offset, Span target) {
    output.read(offset, target);
  }

  @Override
  public void writeOutput(long offset, Span source) {
    if (inPlace) {
      undo.saveUpTo(output, offset + source.length());
    }
    output.write(offset, source);
  }

  @Override
  public boolean fillOutput(long offset, int length, Source source) {
    if (inPlace) {
      undo.saveUpTo(output, offset + length);
    }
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

  @Override
  public long inputAddress() {
    return addressOf(input);
  }

  @Override
  public long outputAddress() {
    return addressOf(output);
  }

  private static long addressOf(Memory memory) {
    if (!memory.isAlive()) {
      throw new IllegalStateException("Already closed");
    }
    return isNative(memory) ? memory.segment().address() : 0;
  }

  @Override
  public void copy(long inputOffset, long outputOffset, int length) {
    if (input != output && !input.overlaps(output)) {
      output.write(outputOffset, own.point(input.segment(), inputOffset, length));
      own.point(MemorySegment.NULL, 0, 0); // It may be an array, which must not be kept alive.
    }
  }

  @Override
  public void clear(long offset, long length) {
    outputScratch.segment().fill((byte) 0);
    for (long done = 0; done < length; done += maxPieceBytes) {
      writeOutput(
          offset + done, outputScratch.resize((int) Math.min(maxPieceBytes, length - done)));
    }
  }

  @Override
  public void reduce(long inputOffset, long outputOffset, int length, Span[] operands, int self) {
    if (inPlace) {
      // The saved piece is native, in cache, and out of the result's way.
      undo.saveUpTo(output, outputOffset + length);
      operands[self] = own.point(undo.saved(), outputOffset, length);
    } else {
      operands[self] = inputPiece(inputOffset, length);
    }
    if (isNative(output)) {
      fold(inputOffset, operands, result.point(output.segment(), outputOffset, length));
    } else {
      fold(inputOffset, operands, outputScratch.resize(length));
      output.write(outputOffset, outputScratch);
    }
  }

  @Override
  public void reduceInto(Span target, long inputOffset, Span[] operands, int self) {
    operands[self] = inputPiece(inputOffset, target.length());
    fold(inputOffset, operands, target);
  }

  @Override
  public int partialWidth() {
    boolean mixed =
        input instanceof Concatenation fused && fused.bytesOfOneDtype(0) < fused.byteSize();
    return mixed ? 0 : Reducer.partialWidth(firstDtype(), op);
  }

  private DType firstDtype() {
    return input instanceof Concatenation fused ? fused.dtypeAt(0) : dtype;
  }

  @Override
  public void reducePartly(Span target, long inputOffset, Span[] operands, int self) {
    operands[self] = inputPiece(inputOffset, target.length() / partialWidth());
    reducer.foldPartly(firstDtype(), op, operands, target);
  }

  @Override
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
    input.read(offset, inputScratch.resize(length));
    return inputScratch;
  }

  private void fold(long offset, Span[] operands, Span target) {
    if (input instanceof Concatenation fused) {
      foldByDtype(fused, offset, operands, target);
    } else {
      reducer.fold(dtype, op, operands, operands.length, target);
    }
  }

  private void foldByDtype(Concatenation fused, long offset, Span[] operands, Span target) {
    for (int done = 0, length; done < target.length(); done += length) {
      length = (int) Math.min(target.length() - done, fused.bytesOfOneDtype(offset + done));
      Span[] parts = new Span[operands.length];
      for (int i = 0; i < parts.length; i++) {
        parts[i] = operands[i].part(done, length);
      }
      reducer.fold(
          fused.dtypeAt(offset + done), op, parts, parts.length, target.part(done, length));
    }
  }

  @Override
  public void undo() {
    undo.restore(output);
  }

  @Override
  public void end() {
    undo.forget();
    input = HostMemory.EMPTY;
    output = HostMemory.EMPTY;
  }

  @Override
  public void close() {
    undo.close();
  }
}
