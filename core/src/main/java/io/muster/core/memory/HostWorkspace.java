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
 * small enough to stay in cache.
 */
final class HostWorkspace implements Workspace {
  private final UndoCopy undo = new UndoCopy();
  private final Span own = new Span();
  private final Span result = new Span();
  private final Span inputScratch;
  private final Span outputScratch;
  private final Reducer reducer;

  private MemorySegment input = MemorySegment.NULL;
  private MemorySegment output = MemorySegment.NULL;
  private DType dtype = DType.INT8;
  private boolean inPlace;

  HostWorkspace(int maxPieceBytes) {
    inputScratch = Span.allocate(maxPieceBytes);
    outputScratch = Span.allocate(maxPieceBytes);
    reducer = new Reducer(Kernels.best());
  }

  @Override
  public void begin(Memory input, Memory output, DType dtype) {
    this.input = input.segment();
    this.output = output.segment();
    this.dtype = dtype;
    inPlace = input == output;
  }

  @Override
  public void readInput(long offset, Span target) {
    target.copyFrom(input, offset);
  }

  @Override
  public void readOutput(long offset, Span target) {
    target.copyFrom(output, offset);
  }

  @Override
  public void writeOutput(long offset, Span source) {
    if (inPlace) {
      undo.saveUpTo(input, offset + source.length());
    }
    source.copyTo(output, offset);
  }

  @Override
  public void reduce(ReduceOp op, long offset, int length, Span[] operands, int count, int self) {
    operands[self] = ownOperand(offset, length);
    if (output.isNative()) {
      reducer.fold(dtype, op, operands, count, result.point(output, offset, length));
    } else {
      reducer.fold(dtype, op, operands, count, outputScratch.resize(length));
      outputScratch.copyTo(output, offset);
    }
  }

  private Span ownOperand(long offset, int length) {
    if (inPlace) {
      // The saved piece is native, in cache, and out of the result's way.
      undo.saveUpTo(input, offset + length);
      return own.point(undo.saved(), offset, length);
    }
    if (input.isNative()) {
      return own.point(input, offset, length);
    }
    inputScratch.resize(length).copyFrom(input, offset);
    return inputScratch;
  }

  @Override
  public void undo() {
    if (input.scope().isAlive()) {
      undo.restore(input);
    }
  }

  @Override
  public void end() {
    undo.forget();
    input = MemorySegment.NULL;
    output = MemorySegment.NULL;
  }

  @Override
  public void close() {
    undo.close();
  }
}
