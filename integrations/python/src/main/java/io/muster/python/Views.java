package io.muster.python;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.core.memory.Tensors;
import io.muster.store.RegisteredBuffer;
import io.muster.store.TensorStore;
import java.lang.foreign.MemorySegment;

/**
 * Views of memory that Python owns, and keeps alive while they are in use. Python cannot call the
 * methods of a {@link MemorySegment} itself, because its class is in a closed package.
 */
public final class Views {
  private Views() {}

  public static Tensor flat(long address, DType dtype, long count) {
    return Tensor.wrap(segment(address, count * dtype.byteSize()), dtype);
  }

  public static Tensor shaped(long address, DType dtype, long[] shape) {
    return Tensor.wrap(segment(address, Tensors.byteSizeOf(dtype, shape)), dtype, shape);
  }

  public static RegisteredBuffer buffer(TensorStore store, long address, long bytes) {
    return store.register(segment(address, bytes));
  }

  public static long addressOf(Tensor tensor) {
    return tensor.segment().address();
  }

  @SuppressWarnings("restricted")
  private static MemorySegment segment(long address, long bytes) {
    return MemorySegment.ofAddress(address).reinterpret(bytes);
  }
}
