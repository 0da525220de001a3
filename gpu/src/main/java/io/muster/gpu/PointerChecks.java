package io.muster.gpu;

import io.muster.core.DType;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.stream.LongStream;
import jcuda.driver.CUcontext;
import jcuda.driver.CUmemorytype;
import jcuda.driver.CUpointer_attribute;
import jcuda.driver.JCudaDriver;

/** Checks the streams and pointers that a program passes. A wrong one could cost it its context. */
final class PointerChecks {
  private static final String USE_PRIMARY =
      "Make it in that GPU's primary context: with the CUDA runtime, or after cuDevicePrimaryCtxRetain and cuCtxSetCurrent.";

  private static final int[] ATTRIBUTES = {
    CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
    CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    CUpointer_attribute.CU_POINTER_ATTRIBUTE_CONTEXT,
    CUpointer_attribute.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
    CUpointer_attribute.CU_POINTER_ATTRIBUTE_RANGE_SIZE
  };

  /** What the driver knows of an address. Memory from a pool has no context. */
  private record Attributes(long type, long ordinal, long context, long start, long size) {}

  private PointerChecks() {}

  static void checkStream(Gpu gpu, long stream) {
    CUcontext owner = new CUcontext();
    gpu.context.call(
        "cuStreamGetCtx", () -> JCudaDriver.cuStreamGetCtx(Handles.stream(stream), owner));
    if (!gpu.context.is(Handles.of(owner))) {
      throw new IllegalArgumentException(
          "The stream belongs to another context than the one that Muster uses on %s. %s"
              .formatted(gpu, USE_PRIMARY));
    }
  }

  static void checkMemory(Gpu gpu, long address, long bytes, DType dtype) {
    Attributes attributes = attributesOf(gpu.context, address);
    String problem = null;
    if (attributes.type != CUmemorytype.CU_MEMORYTYPE_DEVICE) {
      problem = "is not in a GPU's memory. For host memory, use Tensor.wrap.";
    } else if (attributes.ordinal != gpu.context.ordinal) {
      problem =
          "is on GPU %d, not on %s. Name the device that it is on."
              .formatted(attributes.ordinal, gpu);
    } else if (attributes.context != 0 && !gpu.context.is(attributes.context)) {
      problem =
          "belongs to another context than the one that Muster uses on %s. %s"
              .formatted(gpu, USE_PRIMARY);
    } else if (address % dtype.byteSize() != 0) {
      problem = "is not aligned for %s. Give a multiple of %d.".formatted(dtype, dtype.byteSize());
    } else if (attributes.size > 0 && bytes > attributes.start + attributes.size - address) {
      problem =
          "has %d bytes up to the end of its allocation, but the tensor takes %d. Change the shape."
              .formatted(attributes.start + attributes.size - address, bytes);
    }
    if (problem != null) {
      throw new IllegalArgumentException("The address 0x%x %s".formatted(address, problem));
    }
  }

  private static Attributes attributesOf(Context context, long address) {
    int count = ATTRIBUTES.length;
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment values = arena.allocate(ValueLayout.JAVA_LONG, count);
      MemorySegment valuePointers =
          arena.allocateFrom(
              ValueLayout.JAVA_LONG,
              LongStream.range(0, count).map(i -> values.address() + i * Long.BYTES).toArray());
      context.call(
          "cuPointerGetAttributes",
          () ->
              JCudaDriver.cuPointerGetAttributes(
                  count,
                  ATTRIBUTES,
                  Handles.pointer(valuePointers.address()),
                  Handles.pointer(address)));
      long[] all = values.toArray(ValueLayout.JAVA_LONG);
      return new Attributes(all[0], all[1], all[2], all[3], all[4]);
    }
  }
}
