package io.muster.djl;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import io.muster.core.DType;
import io.muster.core.Tensor;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.jspecify.annotations.Nullable;

/**
 * Converts between DJL's arrays and Muster's tensors.
 *
 * {@snippet :
 * group.allReduce(NDTensors.view(array), ReduceOp.SUM); // changes the array
 * }
 */
public final class NDTensors {
  private NDTensors() {}

  /**
   * Returns a tensor on the array's own memory. It must not be used once the array is closed, or
   * has been given other memory by {@code set}.
   *
   * @throws IllegalArgumentException unless the array is dense, contiguous and on the CPU
   */
  public static Tensor view(NDArray array) {
    Tensor view = viewOrNull(array);
    if (view == null) {
      throw new IllegalArgumentException(
          "The %s array of shape %s on %s is not one dense block of host memory, so no tensor can share it. Use NDTensors.copyOf, and toNDArray for the result."
              .formatted(array.getSparseFormat(), array.getShape(), array.getDevice()));
    }
    return view;
  }

  static @Nullable Tensor viewOrNull(NDArray array) {
    DType dtype = dtypeOf(array);
    if (array.isEmpty()) {
      return copyOf(array);
    }
    if (!array.getDevice().equals(Device.cpu()) || array.isSparse()) {
      return null;
    }
    // DJL does not say whether the buffer is a view or a copy. Two views have one address, and two
    // live copies never do.
    ByteBuffer bytes = array.toByteBuffer(true);
    return bytes.isDirect() && addressOf(bytes) == addressOf(array.toByteBuffer(true))
        ? Tensor.wrap(bytes.order(ByteOrder.nativeOrder()), dtype, array.getShape().getShape())
        : null;
  }

  private static long addressOf(ByteBuffer bytes) {
    return MemorySegment.ofBuffer(bytes).address();
  }

  /** Returns a copy of any array, in memory that the garbage collector frees. */
  public static Tensor copyOf(NDArray array) {
    DType dtype = dtypeOf(array);
    byte[] bytes = array.isEmpty() ? new byte[0] : array.toByteArray();
    return Tensor.wrap(MemorySegment.ofArray(bytes), dtype, array.getShape().getShape());
  }

  /** Returns a copy of a tensor in host memory, on the manager's device. */
  public static NDArray toNDArray(NDManager manager, Tensor tensor) {
    DataType type = dataTypeOf(tensor.dtype(), manager);
    Shape shape = new Shape(tensor.shape());
    if (tensor.count() == 0) {
      return manager.zeros(shape, type);
    }
    ByteBuffer bytes = manager.allocateDirect(checkedSize(tensor.segment().byteSize()));
    MemorySegment.ofBuffer(bytes).copyFrom(tensor.segment());
    // The buffer is collected once its array is closed, even if the engine still has views of it.
    try (NDArray onBuffer = manager.create(bytes, shape, type)) {
      return onBuffer.duplicate();
    }
  }

  static DataType dataTypeOf(DType dtype, NDManager manager) {
    DataType type = dtype == DType.BOOL ? DataType.BOOLEAN : DataType.valueOf(dtype.name());
    // The engine would not throw, but abort the process.
    if ((type == DataType.BFLOAT16 || type == DataType.INT16)
        && manager.getEngine().getEngineName().equals("PyTorch")) {
      throw new IllegalArgumentException(
          "DJL's PyTorch engine has no " + dtype + ". Use a tensor of a wider type.");
    }
    return type;
  }

  static DType dtypeOf(NDArray array) {
    DataType type = array.getDataType();
    DType dtype =
        switch (type) {
          case BOOLEAN -> DType.BOOL;
          case INT8, UINT8, INT16, INT32, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64 ->
              DType.valueOf(type.name());
          default ->
              throw new IllegalArgumentException(
                  "Muster has no dtype for " + type + ". Convert the array with toType.");
        };
    checkedSize(array.size() * dtype.byteSize());
    return dtype;
  }

  private static int checkedSize(long bytes) {
    if (bytes > Integer.MAX_VALUE) {
      throw new IllegalArgumentException(
          "DJL hands over less than 2 GiB at a time, and this has %d bytes. Split it."
              .formatted(bytes));
    }
    return (int) bytes;
  }
}
