package io.muster.core.memory;

import static java.util.Objects.requireNonNull;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.core.pool.FreeList;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.BitSet;
import org.jspecify.annotations.Nullable;

/**
 * One rank's memory that the other ranks of its host map, once and whole, and read in place. It
 * holds undo copies, staging buffers and the program's shared tensors. Peers never write to it.
 *
 * <p>It is address space that gets its pages block by block. A rank can do without it, so a lack of
 * room is no error. {@link #allocateTensor} and the closing of tensors may come from any thread,
 * and all else from the one that runs the rank.
 */
public final class SharedHeap implements AutoCloseable {
  /** The file behind a heap. */
  public interface Pages extends AutoCloseable {
    /** Makes the file, and returns all of its address space, or null if there can be none now. */
    @Nullable MemorySegment open();

    /** Gives pages to a range that has none, or returns false if there is no room. */
    boolean commit(long offset, long length);

    /** Gives a range's pages back to the system, or returns false if it cannot. */
    boolean release(long offset, long length);

    /** Maps a range again, for as long as the arena lives, or returns null if it cannot. */
    @Nullable MemorySegment map(long offset, long length, Arena arena);

    @Override
    void close();
  }

  /** The heap of a rank that shares no memory. It never has room. */
  public static final SharedHeap NONE = new SharedHeap(null, 0);

  /** The length of a staging buffer. */
  public static final int BUFFER_BYTES = 1 << 20;

  /** Blocks are multiples of this, which no system's pages exceed. */
  private static final int GRANULE_BYTES = 64 << 10;

  /** A shorter tensor would waste most of its block, and is as quickly copied. */
  private static final int MIN_TENSOR_BYTES = GRANULE_BYTES / 4;

  /** Each tensor is a mapping, of which Linux allows a process 65,530. */
  private static final int MAX_TENSORS = 1 << 14;

  private final long retainedBytes;
  private final FreeList free = new FreeList();

  /** The granules that have pages, and those of them that are in no block. */
  private final BitSet committed = new BitSet();

  private final BitSet idle = new BitSet();
  private final ArrayDeque<HostMemory> idleBuffers = new ArrayDeque<>();
  private final StoreTuner tuner = new StoreTuner();
  private final Span part = new Span();

  /** Null once it is closed. */
  private @Nullable Pages pages;

  private @Nullable MemorySegment whole;
  private int tensors;

  /**
   * Creates a heap, which takes nothing until it is used.
   *
   * @param retainedBytes how many free bytes keep their pages, because fresh ones cost several
   *     times more than a copy
   */
  public SharedHeap(@Nullable Pages pages, long retainedBytes) {
    this.pages = pages;
    this.retainedBytes = retainedBytes;
  }

  /** Makes the heap's file unless it exists, and returns whether it does. */
  public synchronized boolean open() {
    if (whole == null && pages != null && (whole = pages.open()) != null) {
      free.give(0, whole.byteSize() & -GRANULE_BYTES);
    }
    return whole != null;
  }

  /** Returns a block of at least this length, with any content, or null if there is no room. */
  public synchronized @Nullable HostMemory allocate(long bytes) {
    long length = Math.ceilDiv(Math.min(bytes, Long.MAX_VALUE / 2), GRANULE_BYTES) * GRANULE_BYTES;
    long offset = open() ? free.take(length) : -1;
    if (offset < 0) {
      return null;
    }
    int end = granule(offset + length);
    for (int from = granule(offset); (from = committed.nextClearBit(from)) < end; ) {
      int next = committed.nextSetBit(from);
      int to = next < 0 ? end : Math.min(next, end);
      if (!requireNonNull(pages).commit(bytesOf(from), bytesOf(to - from))) {
        free.give(offset, length);
        return null;
      }
      committed.set(from, to);
      idle.set(from, to);
    }
    idle.clear(granule(offset), end);
    return new HostMemory(requireNonNull(whole).asSlice(offset, length), this, offset);
  }

  private static int granule(long offset) {
    return Math.toIntExact(offset / GRANULE_BYTES);
  }

  private static long bytesOf(int granules) {
    return (long) granules * GRANULE_BYTES;
  }

  /** Frees a block. A peer that still reads it gets any bytes, and must not trust them. */
  public synchronized void free(HostMemory block) {
    long offset = block.offsetIn(this);
    if (pages != null) {
      free.give(offset, block.byteSize());
      idle.set(granule(offset), granule(offset + block.byteSize()));
      if (bytesOf(idle.cardinality()) > retainedBytes) {
        release(pages, granule(offset), granule(offset + block.byteSize()));
      }
    }
  }

  private void release(Pages open, int from, int to) {
    if (open.release(bytesOf(from), bytesOf(to - from))) {
      committed.clear(from, to);
      idle.clear(from, to);
    }
  }

  /** Returns a staging buffer, or null if there is no room. */
  public @Nullable HostMemory takeBuffer() {
    return idleBuffers.isEmpty() ? allocate(BUFFER_BYTES) : idleBuffers.pop();
  }

  /** Takes back a staging buffer, if there is one, for the next taker. */
  public void giveBuffer(@Nullable HostMemory buffer) {
    if (buffer != null) {
      idleBuffers.push(buffer);
    }
  }

  /**
   * Returns a zeroed tensor: in this heap if it is worth that and there is room, and else a private
   * one.
   */
  public Tensor allocateTensor(DType dtype, long[] shape) {
    long bytes = Tensors.byteSizeOf(dtype, shape);
    Arena arena = Arena.ofShared();
    HostMemory block;
    MemorySegment own;
    synchronized (this) {
      block = bytes < MIN_TENSOR_BYTES || tensors == MAX_TENSORS ? null : allocate(bytes);
      // A mapping of its own lets it be closed alone, and outlive the heap.
      own = block == null ? null : requireNonNull(pages).map(block.offsetIn(this), bytes, arena);
      tensors += block == null ? 0 : 1;
    }
    if (block == null || own == null) {
      freeTensor(arena, block);
      return Tensor.allocate(dtype, shape);
    }
    Memory memory = new HostMemory(own.fill((byte) 0), this, block.offsetIn(this));
    return Tensors.create(memory, dtype, shape, () -> freeTensor(arena, block));
  }

  private void freeTensor(Arena arena, @Nullable HostMemory block) {
    Arenas.close(arena);
    if (block != null) {
      synchronized (this) {
        tensors--;
        free(block);
      }
    }
  }

  /** Returns whether writes that peers will read should bypass the cache. */
  public boolean isStreaming() {
    return tuner.isStreaming();
  }

  /** Copies bytes to a place in this heap from which peers will read them. */
  public void copyIn(
      Memory source, long offset, MemorySegment target, long targetOffset, int length) {
    for (int done = 0; done < length; done += part.length()) {
      source.pointAt(offset + done, length - done, part);
      if (NativeLibrary.isLoaded() && part.length() >= StoreTuner.MIN_TIMED_BYTES) {
        long startNs = System.nanoTime();
        NativeLibrary.copy(
            part.segment(),
            part.offset(),
            target,
            targetOffset + done,
            part.length(),
            isStreaming());
        tuner.onWritten(part.length(), System.nanoTime() - startNs);
      } else {
        part.copyTo(target, targetOffset + done);
      }
    }
    part.clear();
  }

  /**
   * Removes the file. Blocks that have not been freed keep their bytes for whoever has them mapped.
   */
  @Override
  public synchronized void close() {
    if (pages != null) {
      idleBuffers.forEach(this::free);
      idleBuffers.clear();
      // An open tensor keeps the whole file, and so would keep these pages.
      for (int from = 0, to; tensors > 0 && (from = idle.nextSetBit(from)) >= 0; from = to) {
        to = idle.nextClearBit(from);
        release(pages, from, to);
      }
      pages.close();
      pages = null;
      whole = null;
    }
  }
}
