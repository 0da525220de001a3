package io.muster.core.reduce;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.NativeLibrary;
import io.muster.core.memory.Span;

/**
 * The loops of a reduction. Every implementation gives the same bits, so ranks may use different
 * ones. Floats narrower than {@code FLOAT32} are combined as floats and rounded once. Every NaN in
 * a result is the canonical one, because the payload that hardware keeps depends on the processor
 * and the order of operands. An instance is not thread-safe.
 */
interface Kernels {
  /** Returns the kernels in C if this JVM can use them, and else those in Java. */
  static Kernels best() {
    return NativeLibrary.BEST == null ? new JavaKernels() : new NativeKernels(NativeLibrary.BEST);
  }

  /**
   * Sets the output to {@code operands[0] op operands[1] op ...}. Any operand may be the very bytes
   * of the output.
   *
   * @param outputDtype the operands' dtype; or one of the two is {@code FLOAT32} and the other a
   *     narrower float
   * @param divisor what {@code AVG} divides the sum by
   * @param input the one operand that may be in a tensor, and so on the heap or closed at any time.
   *     The others are Muster's own memory, off the heap.
   */
  void reduce(
      DType operandDtype,
      DType outputDtype,
      ReduceOp op,
      int divisor,
      Span[] operands,
      int input,
      Destination destination);
}
