package io.muster.core.pool;

/** Aligned blocks of a {@link Region}, which it commits from the front as needed. Thread-safe. */
public final class Allocator {
  /** Memory is committed in multiples of this. */
  public static final long PAGE_BYTES = 4096;

  /** Growth doubles the committed part, up to steps of this much. */
  private static final long MAX_STEP_BYTES = 64 << 20;

  private final Region region;
  private final long alignment;
  private final long capacity;
  private final FreeList free = new FreeList();
  private long committed;
  private volatile long used; // Read while the region grows, which can take long.

  /** Whether the region refused to grow the last time it was asked. */
  private boolean growthRefused;

  /**
   * Takes an alignment that is a power of two. The first bytes are committed at once, if they can
   * be.
   */
  public Allocator(Region region, long alignment, long initialBytes) {
    this.region = region;
    this.alignment = alignment;
    capacity = region.segment().byteSize() & -alignment;
    if (initialBytes > 0) {
      commit(initialBytes);
    }
  }

  /** Returns how much of the region a block takes. */
  public long footprint(long bytes) {
    return Math.max(1, Math.ceilDiv(bytes, alignment)) * alignment;
  }

  /** Returns the offset of a new block, or -1 if there is no room. */
  public long allocate(long bytes) {
    return allocate(bytes, true);
  }

  /**
   * Returns the offset of a new block, or -1 if there is no room.
   *
   * @param mayGrow whether more of the region may be committed for it
   */
  public synchronized long allocate(long bytes, boolean mayGrow) {
    if (bytes > capacity) {
      return -1;
    }
    long length = footprint(bytes);
    long offset = free.take(length);
    if (offset < 0 && mayGrow && grow(length)) {
      offset = free.take(length);
    }
    used = used + (offset < 0 ? 0 : length);
    return offset;
  }

  /** Frees a block, given the size that was asked for. */
  public synchronized void free(long offset, long bytes) {
    used = used - footprint(bytes);
    free.give(offset, footprint(bytes));
  }

  private boolean grow(long length) {
    FreeList.Range tail = free.endingAt(committed);
    // Give back trailing steps of growth that are wholly free, to commit them again as one.
    for (; tail != null && free.seams.remove(tail.offset()); tail = free.endingAt(committed)) {
      free.remove(tail);
      region.uncommit(tail.offset());
      committed = tail.offset();
    }
    long needed = length - (tail != null && region.isSeamless() ? tail.length() : 0);
    long wanted = Math.max(needed, Math.min(committed, MAX_STEP_BYTES));
    return needed <= capacity - committed
        && (commit(wanted) || (wanted > needed && commit(needed)));
  }

  private boolean commit(long bytes) {
    long granule = Math.max(alignment, PAGE_BYTES);
    long length = Math.min(Math.ceilDiv(bytes, granule) * granule, capacity - committed);
    growthRefused = length == 0 || !region.commit(committed, length);
    if (growthRefused) {
      return false;
    }
    if (!region.isSeamless()) {
      free.seams.add(committed);
    }
    free.give(committed, length);
    committed += length;
    return true;
  }

  /** Returns a copy of the free ranges, on which to try what freeing some blocks would yield. */
  public synchronized FreeList freeRanges() {
    FreeList copy = free.copy();
    if (committed < capacity && !growthRefused) {
      copy.give(committed, capacity - committed);
    }
    return copy;
  }

  /** Returns whether the region has less than its capacity, and was last refused more memory. */
  public synchronized boolean isRefusedMemory() {
    return growthRefused && committed < capacity;
  }

  public long capacity() {
    return capacity;
  }

  public synchronized long committedBytes() {
    return committed;
  }

  public long usedBytes() {
    return used;
  }
}
