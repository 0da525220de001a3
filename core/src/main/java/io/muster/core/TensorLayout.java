package io.muster.core;

import io.muster.core.memory.Tensors;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;

/** The tensors of one object in a {@link MemoryPool}. Each starts on a multiple of 64 bytes. */
public final class TensorLayout {
  static final long TENSOR_ALIGNMENT = 64;

  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  private record Part(DType dtype, long[] shape, long offset, long bytes) {}

  private final List<Part> parts;

  private TensorLayout(List<Part> parts) {
    this.parts = parts;
  }

  /** Returns the layout of one tensor. No shape means a single element. */
  public static TensorLayout of(DType dtype, long... shape) {
    return new TensorLayout(List.of()).and(dtype, shape);
  }

  /** Returns this layout with one more tensor. */
  public TensorLayout and(DType dtype, long... shape) {
    long bytes = Tensors.byteSizeOf(dtype, shape);
    if (bytes > Long.MAX_VALUE / 2 - byteSize()) {
      throw new IllegalArgumentException("The layout is too large to address.");
    }
    long offset = Math.ceilDiv(byteSize(), TENSOR_ALIGNMENT) * TENSOR_ALIGNMENT;
    List<Part> all = new ArrayList<>(parts);
    all.add(new Part(dtype, shape.clone(), offset, bytes));
    return new TensorLayout(all);
  }

  /** Returns the bytes of one object, before they are rounded up to a pool's alignment. */
  public long byteSize() {
    return parts.isEmpty() ? 0 : parts.getLast().offset + parts.getLast().bytes;
  }

  List<Tensor> tensorsIn(MemorySegment memory) {
    return parts.stream()
        .map(part -> Tensor.wrap(memory.asSlice(part.offset, part.bytes), part.dtype, part.shape))
        .toList();
  }

  @Override
  public String toString() {
    return parts.stream()
        .map(part -> part.dtype + Arrays.toString(part.shape))
        .collect(Collectors.joining(", "));
  }
}
