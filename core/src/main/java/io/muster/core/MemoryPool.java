package io.muster.core;

import io.muster.core.memory.PrivateRegion;
import io.muster.core.pool.Allocator;
import io.muster.core.pool.Region;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * One aligned region at a stable address, from which objects of one or more tensors are allocated.
 * A device can therefore register it once. Its memory is taken from the system as it is needed.
 * Thread-safe.
 *
 * {@snippet :
 * try (MemoryPool pool = MemoryPool.builder(1 << 30).build()) {
 *   TensorLayout block = TensorLayout.of(DType.BFLOAT16, 100, 2, 512);
 *   List<PooledObject> blocks = pool.allocate(block, 8).orElseThrow();
 *   pool.free(blocks);
 * }
 * }
 */
public final class MemoryPool implements AutoCloseable {
  /**
   * Registers a pool's memory with a device, step by step. {@code CudaTensors.pinner} gives one.
   */
  public interface Pinner {
    /** Pins a range of whole pages, or returns false if no more can be pinned. */
    boolean pin(MemorySegment range);

    /** Unpins a range that was pinned. */
    void unpin(MemorySegment range);
  }

  /** Where a pool's region is. It never changes. */
  public static final class Descriptor {
    private final long address;
    private final long size;
    private final long alignment;

    private Descriptor(long address, long size, long alignment) {
      this.address = address;
      this.size = size;
      this.alignment = alignment;
    }

    public long address() {
      return address;
    }

    /** Returns the bytes to which the pool may grow. */
    public long size() {
      return size;
    }

    /** Returns what the region's address and every object's are a multiple of. */
    public long alignment() {
      return alignment;
    }

    @Override
    public String toString() {
      return "%d bytes at 0x%x, aligned to %d".formatted(size, address, alignment);
    }
  }

  /** The settings of a pool. */
  public static final class Builder {
    private static final long MAX_BYTES = 1L << 48;

    private final long size;
    private long initialSize;
    private long alignment = 4096;
    private @Nullable Pinner pinner;

    private Builder(long size) {
      require(size > 0 && size <= MAX_BYTES, "size", size, "1 to 2^48 bytes");
      this.size = size;
    }

    private static void require(boolean condition, String name, long value, String wanted) {
      if (!condition) {
        throw new IllegalArgumentException(
            "The pool's %s is %d. Give %s.".formatted(name, value, wanted));
      }
    }

    /** Sets how much memory is taken at once. The default is none; the size turns growth off. */
    public Builder initialSize(long bytes) {
      require(bytes >= 0 && bytes <= size, "initial size", bytes, "0 to its size, " + size);
      initialSize = bytes;
      return this;
    }

    /** Sets the alignment of every object. The default is 4096. */
    public Builder alignment(long bytes) {
      require(
          Long.bitCount(bytes) == 1 && bytes >= TensorLayout.TENSOR_ALIGNMENT && bytes <= 1 << 30,
          "alignment",
          bytes,
          "a power of two from 64 to 2^30");
      alignment = bytes;
      return this;
    }

    /** Has the memory pinned. No object then lies across two steps of growth. */
    public Builder pinner(Pinner pinner) {
      this.pinner = Objects.requireNonNull(pinner);
      return this;
    }

    /** Returns the pool, or throws {@link MusterException} if the system has no room for it. */
    public MemoryPool build() {
      require(size >= alignment, "size", size, "at least its alignment, " + alignment);
      Region plain = new PrivateRegion(size, alignment);
      Region region = pinner == null ? plain : new PinnedRegion(plain, pinner);
      try {
        return new MemoryPool(region, alignment, initialSize);
      } catch (RuntimeException e) {
        region.close();
        throw e;
      }
    }
  }

  private final Region region;
  private final Allocator allocator;
  private final Descriptor descriptor;
  private final Set<PooledObject> objects = new HashSet<>();
  private boolean closed;

  private MemoryPool(Region region, long alignment, long initialSize) {
    this.region = region;
    allocator = new Allocator(region, alignment, initialSize);
    descriptor = new Descriptor(region.segment().address(), region.segment().byteSize(), alignment);
    if (initialSize > 0 && allocator.committedBytes() == 0) {
      throw new MusterException(
          "The pool's first "
              + initialSize
              + " bytes cannot be pinned. Choose a smaller initial size.");
    }
  }

  /** Starts on a pool that may grow to this many bytes. */
  public static Builder builder(long size) {
    return new Builder(size);
  }

  /** Returns where the region is. */
  public Descriptor descriptor() {
    return descriptor;
  }

  /** Returns {@code count} new objects, or, if not all of them fit, nothing. */
  public synchronized Optional<List<PooledObject>> allocate(TensorLayout layout, int count) {
    if (closed) {
      throw new IllegalStateException("The pool is closed.");
    }
    if (count < 0) {
      throw new IllegalArgumentException("The count is " + count + ". Give 0 or more.");
    }
    long bytes = layout.byteSize();
    if (count > (allocator.capacity() - allocator.usedBytes()) / allocator.footprint(bytes)) {
      return Optional.empty();
    }
    List<PooledObject> made = new ArrayList<>();
    try {
      for (long offset; made.size() < count && (offset = allocator.allocate(bytes)) >= 0; ) {
        made.add(new PooledObject(region.segment().asSlice(offset, bytes), layout));
        objects.add(made.getLast());
      }
    } finally {
      if (made.size() < count) {
        free(made);
      }
    }
    return made.size() < count ? Optional.empty() : Optional.of(List.copyOf(made));
  }

  /**
   * Frees objects, and joins their room with its neighbours. It waits up to 10 s for one that is in
   * a system call. If the list is refused, none was freed.
   *
   * @throws IllegalStateException if one has been freed already
   */
  public synchronized void free(Collection<PooledObject> freed) {
    freed.forEach(PooledObject::checkValid);
    if (!objects.containsAll(freed) || Set.copyOf(freed).size() < freed.size()) {
      throw new IllegalArgumentException(
          "An object is listed twice, or is of another pool. Free each once, in its own pool.");
    }
    for (PooledObject object : freed) {
      MemorySegment memory = object.segment();
      object.invalidate();
      objects.remove(object);
      allocator.free(memory.address() - descriptor.address, memory.byteSize());
    }
  }

  /** Returns the bytes that objects take, each rounded up to the alignment. */
  public long usedBytes() {
    return allocator.usedBytes();
  }

  /** Returns the bytes to which the pool has grown. */
  public long committedBytes() {
    return allocator.committedBytes();
  }

  /** Frees every object, and the region. Does nothing a second time. */
  @Override
  public synchronized void close() {
    if (!closed) {
      free(List.copyOf(objects));
      closed = true;
      region.close();
    }
  }
}
