package io.muster.core;

import io.muster.core.internal.Nulls;
import io.muster.core.memory.Arenas;
import io.muster.core.memory.Elements;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Span;
import io.muster.core.memory.Tensors;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Contiguous elements of one type, with a shape. Indices are flat, in row-major order.
 *
 * <p>A tensor is a view: it never copies the memory it is given. While an operation on a tensor is
 * under way, the program must not write to it, nor read it if the operation writes to it.
 */
public final class Tensor implements AutoCloseable {
  private static final int ALIGNMENT = 64;
  private static final Thread OTHER_THREAD =
      Thread.ofPlatform()
          .inheritInheritableThreadLocals(false)
          .name("muster-probe")
          .unstarted(() -> {});

  static {
    Tensors.grantAccess(
        new Tensors.Access() {
          @Override
          public Memory memoryOf(Tensor tensor) {
            return tensor.memory;
          }

          @Override
          public Tensor create(
              Memory memory, DType dtype, long[] shape, @Nullable Runnable release) {
            return new Tensor(memory, dtype, shape, release);
          }
        });
  }

  private final Memory memory;
  private final DType dtype;
  private final long[] shape;
  private final long count;
  private final @Nullable Runnable release;

  private Tensor(Memory memory, DType dtype, long[] shape, @Nullable Runnable release) {
    this.memory = memory;
    this.dtype = dtype;
    this.count = memory.byteSize() / dtype.byteSize();
    this.shape = shape.length == 0 ? new long[] {count} : shape.clone();
    this.release = release;
  }

  /** Returns a {@code FLOAT32} view of the array. */
  public static Tensor of(float[] array) {
    return wrap(MemorySegment.ofArray(Nulls.refuse("array", array)), DType.FLOAT32);
  }

  /** Returns a {@code FLOAT64} view of the array. */
  public static Tensor of(double[] array) {
    return wrap(MemorySegment.ofArray(Nulls.refuse("array", array)), DType.FLOAT64);
  }

  /** Returns an {@code INT32} view of the array. */
  public static Tensor of(int[] array) {
    return wrap(MemorySegment.ofArray(Nulls.refuse("array", array)), DType.INT32);
  }

  /** Returns an {@code INT64} view of the array. */
  public static Tensor of(long[] array) {
    return wrap(MemorySegment.ofArray(Nulls.refuse("array", array)), DType.INT64);
  }

  /** Returns an {@code INT16} view of the array. */
  public static Tensor of(short[] array) {
    return wrap(MemorySegment.ofArray(Nulls.refuse("array", array)), DType.INT16);
  }

  /** Returns an {@code INT8} view of the array. */
  public static Tensor of(byte[] array) {
    return wrap(MemorySegment.ofArray(Nulls.refuse("array", array)), DType.INT8);
  }

  /**
   * Returns a view of the whole segment, which must not be confined to a thread.
   *
   * @param shape must cover the segment exactly; none means flat
   */
  public static Tensor wrap(MemorySegment segment, DType dtype, long... shape) {
    Nulls.refuse("segment", segment);
    Nulls.refuse("dtype", dtype);
    Nulls.refuse("shape", shape);
    if (!segment.isAccessibleBy(OTHER_THREAD)) {
      throw new IllegalArgumentException(
          "The memory is confined to one thread, but operations may progress on another."
              + " Allocate it from Arena.ofShared() or Arena.ofAuto(), or use Tensor.allocate.");
    }
    long bytes = segment.byteSize();
    if (shape.length == 0 && bytes % dtype.byteSize() != 0) {
      throw new IllegalArgumentException(
          "%d bytes are not a whole number of %s elements. Wrap a multiple of %d bytes."
              .formatted(bytes, dtype, dtype.byteSize()));
    }
    if (shape.length > 0 && Tensors.byteSizeOf(dtype, shape) != bytes) {
      throw new IllegalArgumentException(
          "%s%s takes %d bytes, but the memory has %d. Change the shape, or wrap a slice."
              .formatted(dtype, Arrays.toString(shape), Tensors.byteSizeOf(dtype, shape), bytes));
    }
    return new Tensor(new HostMemory(segment), dtype, shape, null);
  }

  /**
   * Returns a view of the buffer from its position to its limit. Unless elements are single bytes,
   * the buffer must be in the machine's byte order.
   *
   * @param shape must cover those bytes exactly; none means flat
   */
  public static Tensor wrap(ByteBuffer buffer, DType dtype, long... shape) {
    Nulls.refuse("buffer", buffer);
    Nulls.refuse("dtype", dtype);
    if (dtype.byteSize() > 1 && !buffer.order().equals(ByteOrder.nativeOrder())) {
      throw new IllegalArgumentException(
          "The buffer's byte order is %s, but tensors are %s here. Call buffer.order(ByteOrder.nativeOrder()) before you fill it."
              .formatted(buffer.order(), ByteOrder.nativeOrder()));
    }
    return wrap(MemorySegment.ofBuffer(buffer), dtype, shape);
  }

  /**
   * Returns a zeroed tensor outside the Java heap. Only {@link #close} frees it.
   *
   * @param shape none means a single element
   */
  public static Tensor allocate(DType dtype, long... shape) {
    Nulls.refuse("dtype", dtype);
    Nulls.refuse("shape", shape);
    long bytes = Tensors.byteSizeOf(dtype, shape);
    Arena arena = Arena.ofShared();
    return new Tensor(
        new HostMemory(arena.allocate(bytes, ALIGNMENT)), dtype, shape, () -> Arenas.close(arena));
  }

  /** Returns the type of the elements. */
  public DType dtype() {
    return dtype;
  }

  /** Returns a copy of the extents. Operations ignore them, and compare only counts. */
  public long[] shape() {
    return shape.clone();
  }

  /** Returns the number of elements. */
  public long count() {
    return count;
  }

  /** Returns a flat view of {@code count} elements, starting at index {@code from}. */
  public Tensor slice(long from, long count) {
    Objects.checkFromIndexSize(from, count, this.count);
    int width = dtype.byteSize();
    return new Tensor(memory.slice(from * width, count * width), dtype, new long[0], null);
  }

  /**
   * Returns an element, converted as by a Java cast. {@code BOOL} gives 0 or 1, and a {@code
   * UINT64} its bits. On a device, this waits for the tensor's stream.
   */
  public long getLong(long index) {
    if (isDevice()) {
      return fetch(index).getLong(0);
    }
    return dtype.isFloatingPoint()
        ? (long) getDouble(index)
        : Elements.integerAt(dtype, segment(), offsetOf(index));
  }

  /** Returns an element, like {@link #getLong}. */
  public double getDouble(long index) {
    if (isDevice()) {
      return fetch(index).getDouble(0);
    }
    if (dtype.isFloatingPoint()) {
      return Elements.realAt(dtype, segment(), offsetOf(index));
    }
    long value = getLong(index);
    // Halving keeps the lowest bit, so that the conversion still rounds correctly.
    return dtype == DType.UINT64 && value < 0
        ? 2 * (double) ((value >>> 1) | (value & 1))
        : (double) value;
  }

  /** Returns a copy on the host of one element on a device. */
  private Tensor fetch(long index) {
    MemorySegment element = MemorySegment.ofArray(new byte[dtype.byteSize()]);
    memory.awaitQueuedWork();
    memory.read(offsetOf(index), new Span().point(element, 0, dtype.byteSize()));
    return wrap(element, dtype);
  }

  private long offsetOf(long index) {
    return Objects.checkIndex(index, count) * dtype.byteSize();
  }

  /**
   * Returns the tensor's memory, for reading and writing.
   *
   * @throws UnsupportedOperationException if it is on a device
   */
  public MemorySegment segment() {
    return memory.segment();
  }

  /** Returns whether the memory is on an accelerator, rather than on the host. */
  public boolean isDevice() {
    return memory.device() != null;
  }

  /**
   * Frees the memory of a tensor that Muster allocated. Does nothing to a view, or a second time.
   */
  @Override
  public synchronized void close() {
    if (release != null && memory.isAlive()) {
      release.run();
    }
  }

  @Override
  public String toString() {
    return dtype + Arrays.toString(shape) + (isDevice() ? " on " + memory.device() : "");
  }
}
