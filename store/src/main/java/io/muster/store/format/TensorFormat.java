package io.muster.store.format;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Span;
import io.muster.core.memory.Tensors;
import io.muster.formats.Payload;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.function.BiConsumer;
import java.util.stream.LongStream;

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

  public static final int MAX_DIMENSIONS = 64;
  private static final int MAGIC = 0x314e544d;

  private TensorFormat() {}

  public static Payload encode(Tensor tensor) {
    return encode(tensor.dtype(), tensor.shape(), Payload.of(hostBytes(tensor)));
  }

  public static Payload encode(DType dtype, long[] shape, Payload elements) {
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
    forEachSpan(copy, memory::read);
    return copy;
  }

  /** Returns aligned memory that the garbage collector frees. */
  public static MemorySegment allocate(long bytes) {
    return Arena.ofAuto().allocate(bytes, ALIGNMENT);
  }

  /** What a stored tensor's header says. */
  public record Header(DType dtype, List<Long> shape, long elementsAt, long elementBytes) {
    public long[] extents() {
      return shape.stream().mapToLong(Long::longValue).toArray();
    }

    public Payload elementsOf(Payload value) {
      return value.slice(elementsAt, elementBytes);
    }
  }

  /** Returns a view of the tensor that the memory begins with. */
  public static Tensor decode(MemorySegment value) {
    Header header = headerOf(Payload.of(value));
    return Tensor.wrap(
        value.asSlice(header.elementsAt, header.elementBytes), header.dtype, header.extents());
  }

  /** Fills a tensor, on the host or on a device, with as many bytes as it has. */
  public static void copyInto(Tensor target, Payload elements) {
    Memory memory = Tensors.writable(target);
    if (memory.device() == null) {
      elements.read(0, memory.segment());
      return;
    }
    MemorySegment copy = allocate(memory.byteSize());
    elements.read(0, copy);
    memory.awaitQueuedWork();
    forEachSpan(copy, memory::write);
    memory.awaitQueuedWork();
  }

  private static void forEachSpan(MemorySegment bytes, BiConsumer<Long, Span> action) {
    for (long done = 0; done < bytes.byteSize(); done += 1 << 30) {
      action.accept(
          done, new Span().point(bytes, done, (int) Math.min(1 << 30, bytes.byteSize() - done)));
    }
  }

  /** Reads the header of the tensor that a value begins with. */
  public static Header headerOf(Payload value) {
    byte[] start = new byte[(int) Math.min(value.size(), headerBytes(MAX_DIMENSIONS))];
    value.read(0, MemorySegment.ofArray(start));
    ByteBuffer header = ByteBuffer.wrap(start).order(ByteOrder.LITTLE_ENDIAN);
    require(header.remaining() >= ALIGNMENT && header.getInt() == MAGIC);
    int dtype = header.getChar();
    int dimensions = header.getChar();
    require(
        dtype < DType.values().length
            && dimensions > 0
            && dimensions <= MAX_DIMENSIONS
            && headerBytes(dimensions) <= value.size());
    long[] shape = new long[dimensions];
    header.asLongBuffer().get(shape);
    long bytes = Tensors.byteSizeOf(DType.values()[dtype], shape);
    require(bytes <= value.size() - headerBytes(dimensions));
    return new Header(
        DType.values()[dtype],
        LongStream.of(shape).boxed().toList(),
        headerBytes(dimensions),
        bytes);
  }

  private static void require(boolean condition) {
    if (!condition) {
      throw new IllegalArgumentException(
          "The buffer does not begin with a whole stored tensor. Pass one that getTensorInto has"
              + " filled, or use putTensor.");
    }
  }
}
