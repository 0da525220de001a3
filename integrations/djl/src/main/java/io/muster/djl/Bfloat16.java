package io.muster.djl;

import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.core.memory.Elements;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;

/** Rounds floats to BFLOAT16 and back, which DJL's PyTorch engine cannot. */
final class Bfloat16 {
  private Bfloat16() {}

  /** Returns a copy that lives as long as the scope. */
  static Tensor narrow(Tensor floats, NDManager scope) {
    MemorySegment from = floats.segment();
    MemorySegment to =
        NDTensors.view(scope.create(new Shape(floats.count()), DataType.FLOAT16)).segment();
    for (int i = 0, count = (int) floats.count(); i < count; i++) {
      float value = from.getAtIndex(ValueLayout.JAVA_FLOAT_UNALIGNED, i);
      to.setAtIndex(ValueLayout.JAVA_SHORT_UNALIGNED, i, Elements.narrow(DType.BFLOAT16, value));
    }
    return Tensor.wrap(to, DType.BFLOAT16);
  }

  static void widen(Tensor halves, Tensor floats) {
    MemorySegment from = halves.segment();
    MemorySegment to = floats.segment();
    for (int i = 0, count = (int) floats.count(); i < count; i++) {
      short bits = from.getAtIndex(ValueLayout.JAVA_SHORT_UNALIGNED, i);
      to.setAtIndex(ValueLayout.JAVA_FLOAT_UNALIGNED, i, Elements.widen(DType.BFLOAT16, bits));
    }
  }
}
