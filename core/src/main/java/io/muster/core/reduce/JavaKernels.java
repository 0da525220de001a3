package io.muster.core.reduce;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Elements;
import io.muster.core.memory.NativeLibrary;
import io.muster.core.memory.Span;
import java.lang.foreign.MemorySegment;

/**
 * The kernels for a JVM without the {@link NativeLibrary}. Operands are copied, a few KiB at a
 * time, into arrays that stay in cache. The JIT compiler soon makes vector instructions of a loop
 * over an array, whereas the speed of a loop over a segment depends on what kinds of segment it has
 * met.
 */
final class JavaKernels implements Kernels {
  private final ArrayBlock result = new ArrayBlock();
  private final ArrayBlock next = new ArrayBlock();

  @Override
  public void reduce(
      DType operandDtype,
      DType outputDtype,
      ReduceOp op,
      int divisor,
      Span[] operands,
      int input,
      Destination destination) {
    Span output = destination.output;
    boolean bitwise = op == ReduceOp.BAND || op == ReduceOp.BOR || op == ReduceOp.BXOR;
    if (bitwise && operandDtype != DType.BOOL) {
      operandDtype = DType.INT8;
      outputDtype = DType.INT8;
    }
    destination.saveOutput();
    if (op == ReduceOp.AVG && !operandDtype.isFloatingPoint()) {
      averageIntegers(operandDtype, divisor, operands, output);
    } else {
      int elements = output.length() / outputDtype.byteSize();
      for (int first = 0; first < elements; ) {
        int count = Math.min(ArrayBlock.capacity(operandDtype, outputDtype), elements - first);
        result.load(operandDtype, outputDtype, operands[0], first, count);
        for (int i = 1; i < operands.length; i++) {
          next.load(operandDtype, outputDtype, operands[i], first, count);
          result.combine(op, next);
        }
        if (op == ReduceOp.AVG) {
          result.divide(divisor);
        }
        result.store(output, first);
        first += count;
      }
    }
    destination.mirrorOutput();
  }

  /** Sums upper and lower 32 bits apart, so that not even {@code INT64} can overflow. */
  private static void averageIntegers(DType dtype, int divisor, Span[] operands, Span output) {
    MemorySegment target = output.segment();
    for (int at = 0; at < output.length(); at += dtype.byteSize()) {
      long upper = 0;
      long lower = 0;
      for (Span operand : operands) {
        long value = Elements.integerAt(dtype, operand.segment(), operand.offset() + at);
        upper += dtype == DType.UINT64 ? value >>> 32 : value >> 32;
        lower += value & 0xffff_ffffL;
      }
      long rest = ((long) Math.floorMod(upper, divisor) << 32) + lower;
      long floor = (Math.floorDiv(upper, divisor) << 32) + rest / divisor;
      long mean = dtype != DType.UINT64 && floor < 0 && rest % divisor != 0 ? floor + 1 : floor;
      Elements.setInteger(dtype, target, output.offset() + at, mean);
    }
  }
}
