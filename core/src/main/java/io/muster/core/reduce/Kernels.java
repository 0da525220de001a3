package io.muster.core.reduce;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Span;

/**
 * Loops over native memory, and one over a {@code float[]}. Half floats are only converted, and are
 * combined as floats. Every NaN that they write is the canonical one: which payload the hardware
 * keeps depends on operand order, which the JIT compiler is free to choose differently on each
 * rank.
 */
public interface Kernels {
  /**
   * Returns the vector kernels if the JVM has their module and can optimize them, and else the
   * plain ones.
   */
  static Kernels best() {
    boolean optimizes = !System.getProperty("java.vm.info", "").contains("emulated-client");
    return optimizes && Incubator.load() ? VectorKernels.create() : new PlainKernels();
  }

  /**
   * Sets {@code out = a op b}, where {@code out} may be either operand. {@code AVG} adds.
   *
   * @param out gives the length
   */
  void combine(DType dtype, ReduceOp op, Span a, Span b, Span out);

  /**
   * Sets {@code x = (x op b) / divisor} for as many elements of the array as {@code b} has. The
   * divisor is 1 but for {@code AVG}.
   */
  void combineIntoArray(ReduceOp op, float[] array, int first, Span b, int divisor);

  /** Divides {@code FLOAT32} or {@code FLOAT64} elements in place. */
  void divide(DType dtype, Span data, int divisor);

  /** Fills {@code floats} from as many half floats. */
  void widen(DType dtype, Span halves, Span floats);

  /** Rounds all of {@code floats}, which these loops have written, to half floats. */
  void narrow(DType dtype, Span floats, Span halves);
}
