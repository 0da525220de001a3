package io.muster.store.format;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Span;
import io.muster.core.memory.Tensors;
import io.muster.store.data.Payload;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;

/**
 * A tensor as a value: a header, then its elements. In little-endian order:
 *
 * <pre>
 *   0  u32    magic       "MTN1"
 *   4  u16    dtype       its ordinal
 *   6  u16    dimensions
 *   8  i64[]  extents     then zeros up to a multiple of 64 bytes
 * </pre>
 */
public final class TensorFormat {
  /** The header's length is a multiple of this, which keeps the elements aligned. */
  public static final int ALIGNMENT = 64;

  private static final int MAX_DIMENSIONS = 64;
  private static final int MAGIC = 0x314e544d;

  private TensorFormat() {}

  public static Payload encode(Tensor tensor) {
    return encode(tensor.dtype(), tensor.shape(), Payload.of(hostBytes(tensor)));
  }

  static Payload encode(DType dtype, long[] shape, Payload elements) {
    if (shape.length > MAX_DIMENSIONS) {
      throw new IllegalArgumentException(
          "The tensor has %d dimensions. The store takes up to %d."
              .formatted(shape.length, MAX_DIMENSIONS));
    }
    ByteBuffer header =
        ByteBuffer.allocate(headerBytes(shape.length)).order(ByteOrder.LITTLE_ENDIAN);
    header
        .putInt(MAGIC)
        .putShort((short) dtype.ordinal())
        .putShort((short) shape.length)
        .asLongBuffer()
        .put(shape);
    return Payload.join(List.of(Payload.of(MemorySegment.ofArray(header.array())), elements));
  }

  private static int headerBytes(int dimensions) {
    return Math.ceilDiv(Long.BYTES * (1 + dimensions), ALIGNMENT) * ALIGNMENT;
  }

  /** Returns a tensor's own memory or, if that is on a device, a copy. */
  static MemorySegment hostBytes(Tensor tensor) {
    Memory memory = Tensors.readable(tensor);
    if (memory.device() == null) {
      return memory.segment();
    }
    memory.awaitQueuedWork();
    MemorySegment copy = allocate(memory.byteSize());
    for (long done = 0; done < copy.byteSize(); done += 1 << 30) {
      memory.read(
          done, new Span().point(copy, done, (int) Math.min(1 << 30, copy.byteSize() - done)));
    }
    return copy;
  }

  /** Returns aligned memory that the garbage collector frees. */
  public static MemorySegment allocate(long bytes) {
    return Arena.ofAuto().allocate(bytes, ALIGNMENT);
  }

  /** Returns a view of the tensor that the memory begins with. */
  public static Tensor decode(MemorySegment value) {
    ByteBuffer header =
        ByteBuffer.wrap(
                value
                    .asSlice(0, Math.min(value.byteSize(), headerBytes(MAX_DIMENSIONS)))
                    .toArray(ValueLayout.JAVA_BYTE))
            .order(ByteOrder.LITTLE_ENDIAN);
    require(header.remaining() >= ALIGNMENT && header.getInt() == MAGIC);
    int dtype = header.getChar();
    int dimensions = header.getChar();
    require(
        dtype < DType.values().length
            && dimensions > 0
            && dimensions <= MAX_DIMENSIONS
            && headerBytes(dimensions) <= value.byteSize());
    long[] shape = new long[dimensions];
    header.asLongBuffer().get(shape);
    long bytes = Tensors.byteSizeOf(DType.values()[dtype], shape);
    require(bytes <= value.byteSize() - headerBytes(dimensions));
    return Tensor.wrap(value.asSlice(headerBytes(dimensions), bytes), DType.values()[dtype], shape);
  }

  private static void require(boolean condition) {
    if (!condition) {
      throw new IllegalArgumentException(
          "The buffer does not begin with a whole stored tensor. Pass one that getTensorInto has filled, or use putTensor.");
    }
  }
}
