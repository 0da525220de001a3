package io.muster.core.reduce;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.NativeLibrary;
import io.muster.core.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.Objects;

/**
 * The kernels of the {@link NativeLibrary}. The C code chooses the loop, so a change of dtype, op
 * or length takes no new branch here, and gives the JIT compiler no reason to compile again.
 */
final class NativeKernels implements Kernels {
  // The fields of the struct Task in kernels.c.
  private static final int OPERAND_DTYPE = 0;
  private static final int OUTPUT_DTYPE = 1;
  private static final int OP = 2;
  private static final int DIVISOR = 3;
  private static final int UNDO = 4;
  private static final int MIRROR = 5;
  private static final int STREAMING = 6;
  private static final int OPERAND_COUNT = 7;
  private static final int INPUT_INDEX = 8;
  private static final int OPERANDS = 9;

  private final MemorySegment kernel;
  private long[] task = new long[0];
  private MemorySegment taskSegment = MemorySegment.NULL;

  NativeKernels(NativeLibrary.InstructionSet instructionSet) {
    kernel = instructionSet.reduce();
  }

  @Override
  public void reduce(
      DType operandDtype,
      DType outputDtype,
      ReduceOp op,
      int divisor,
      Span[] operands,
      int input,
      Destination destination) {
    if (task.length < OPERANDS + operands.length) {
      task = new long[OPERANDS + operands.length];
      taskSegment = MemorySegment.ofArray(task);
    }
    Span output = destination.output;
    int bytes = output.length();
    int operandBytes = bytes / outputDtype.byteSize() * operandDtype.byteSize();
    task[OPERAND_DTYPE] = operandDtype.ordinal();
    task[OUTPUT_DTYPE] = outputDtype.ordinal();
    task[OP] = op.ordinal();
    task[DIVISOR] = divisor;
    task[UNDO] = destination.undo.length() == 0 ? 0 : addressOf(destination.undo, bytes);
    task[MIRROR] = destination.mirror.length() == 0 ? 0 : addressOf(destination.mirror, bytes);
    task[STREAMING] = destination.streaming ? 1 : 0;
    task[OPERAND_COUNT] = operands.length;
    task[INPUT_INDEX] = input;
    for (int i = 0; i < operands.length; i++) {
      task[OPERANDS + i] = i == input ? 0 : addressOf(operands[i], operandBytes);
    }
    Span tensor = operands[input];
    Objects.checkFromIndexSize(tensor.offset(), operandBytes, tensor.segment().byteSize());
    NativeLibrary.call(
        kernel,
        tensor.segment(),
        tensor.offset(),
        output.segment(),
        output.offset(),
        bytes,
        taskSegment);
  }

  /**
   * Returns the address of Muster's own memory. That is freed only under the lock that the caller
   * holds, so it stays alive during the call if it is alive now.
   */
  private static long addressOf(Span span, int bytes) {
    MemorySegment segment = span.segment();
    Objects.checkFromIndexSize(span.offset(), bytes, segment.byteSize());
    if (!segment.isNative() || !segment.scope().isAlive()) {
      throw new AssertionError("A kernel was given memory that is freed, or on the heap.");
    }
    return segment.address() + span.offset();
  }
}
