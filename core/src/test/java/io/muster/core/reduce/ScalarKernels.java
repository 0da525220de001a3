package io.muster.core.reduce;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Elements;
import io.muster.core.memory.Span;
import java.lang.foreign.MemorySegment;
import java.math.BigInteger;
import java.util.function.BinaryOperator;
import java.util.function.DoubleBinaryOperator;
import java.util.function.DoubleUnaryOperator;
import java.util.stream.Stream;

/** What a reduction means, one element at a time. It shares no loop with the real kernels. */
final class ScalarKernels {
  private ScalarKernels() {}

  static byte[] reduce(DType in, DType out, ReduceOp op, int divisor, Span[] operands) {
    int count = operands[0].length() / in.byteSize();
    byte[] bytes = new byte[count * out.byteSize()];
    MemorySegment result = MemorySegment.ofArray(bytes);
    for (int i = 0; i < count; i++) {
      long from = (long) i * in.byteSize();
      long to = (long) i * out.byteSize();
      if (in.isFloatingPoint()) {
        setReal(out, result, to, real(in, op, divisor, operands, from));
      } else {
        Elements.setInteger(out, result, to, integer(in, op, divisor, operands, from));
      }
    }
    return bytes;
  }

  private static long integer(DType dtype, ReduceOp op, int divisor, Span[] operands, long at) {
    BinaryOperator<BigInteger> combine =
        switch (op) {
          case SUM, AVG -> dtype == DType.BOOL ? BigInteger::or : BigInteger::add;
          case PRODUCT -> BigInteger::multiply;
          case MIN -> BigInteger::min;
          case MAX -> BigInteger::max;
          case BAND -> BigInteger::and;
          case BOR -> BigInteger::or;
          case BXOR -> BigInteger::xor;
        };
    return Stream.of(operands)
        .map(each -> Elements.integerAt(dtype, each.segment(), each.offset() + at))
        .map(
            bits ->
                dtype == DType.UINT64
                    ? new BigInteger(Long.toUnsignedString(bits))
                    : BigInteger.valueOf(bits))
        .reduce(combine)
        .orElseThrow()
        .divide(BigInteger.valueOf(op == ReduceOp.AVG ? divisor : 1))
        .longValue();
  }

  /** An operation on two floats gives the same float when it is done in doubles and rounded. */
  private static double real(DType dtype, ReduceOp op, int divisor, Span[] operands, long at) {
    DoubleUnaryOperator round = dtype == DType.FLOAT64 ? x -> x : x -> (float) x;
    DoubleBinaryOperator combine =
        switch (op) {
          case SUM, AVG -> Double::sum;
          case PRODUCT -> (a, b) -> a * b;
          case MIN -> Math::min;
          case MAX -> Math::max;
          case BAND, BOR, BXOR -> throw new AssertionError(op);
        };
    double all =
        Stream.of(operands)
            .mapToDouble(each -> Elements.realAt(dtype, each.segment(), each.offset() + at))
            .reduce((a, b) -> round.applyAsDouble(combine.applyAsDouble(a, b)))
            .orElseThrow();
    return op == ReduceOp.AVG ? all / divisor : all;
  }

  private static void setReal(DType dtype, MemorySegment memory, long at, double value) {
    Elements.setInteger(dtype, memory, at, Elements.bitsOfReal(dtype, value));
  }
}
