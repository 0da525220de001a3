package io.muster.store.node;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Durations;
import io.muster.core.pool.Allocator;
import io.muster.core.pool.Region;
import io.muster.store.data.BlockStamps;
import io.muster.store.index.Entry;
import io.muster.store.index.ReplicaRef;
import java.lang.foreign.MemorySegment;
import java.security.SecureRandom;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.random.RandomGenerator;
import org.jspecify.annotations.Nullable;

/**
 * Allocates and frees the blocks in a node's pool. Thread-safe.
 *
 * <p>Every block is in exactly one of four states:
 *
 * <ul>
 *   <li><em>reserved</em>: a writer is filling it, and nobody else may free it;
 *   <li><em>abandoned</em>: its writer disconnected, and may have had an update of the index in
 *       flight;
 *   <li><em>dropped</em>: it has left the index, but a lease on it has not run out;
 *   <li><em>settled</em>: it may be evicted, and is freed if the index does not refer to it.
 * </ul>
 */
final class BlockTable {
  /** How long a block stays abandoned, which gives its writer's update time to reach the index. */
  private static final long GRACE_NS = TimeUnit.SECONDS.toNanos(3);

  /** One block, which holds a copy of a value of {@code size} bytes. */
  record Block(String key, ReplicaRef copy, long size) {
    long blockBytes() {
      return ReplicaRef.HEADER_BYTES + size;
    }

    boolean overlaps(long start, long length) {
      return copy.offset() < start + length && copy.offset() + blockBytes() > start;
    }

    boolean isIndexedBy(@Nullable Entry entry) {
      return entry != null && entry.copies().contains(copy);
    }
  }

  /**
   * A block's place in the order of eviction. Readers report a use only to the index, so the true
   * last use may be later than {@code usedUs}.
   */
  record LruKey(long usedUs, long stamp) {
    static final LruKey BEFORE_ALL = new LruKey(Long.MIN_VALUE, Long.MIN_VALUE);
  }

  private final MemorySegment pool;
  private final Allocator allocator;
  private final RandomGenerator stamps = new SplittableRandom(new SecureRandom().nextLong());
  private volatile long node = stamps.nextLong();

  /** All blocks. */
  private final Map<Long, Block> byStamp = new HashMap<>();

  /** The reserved blocks, each with whether a request to drop it has come meanwhile. */
  private final Map<Block, Boolean> reserved = new HashMap<>();

  /** The abandoned blocks, each with the {@link System#nanoTime} at which it settles. */
  private final Map<Block, Long> abandoned = new HashMap<>();

  /** The dropped blocks, each with the {@link System#nanoTime} at which it is freed. */
  private final Map<Block, Long> dropped = new HashMap<>();

  /** The settled blocks, the least recently used first. */
  private final TreeMap<LruKey, Block> settled =
      new TreeMap<>(Comparator.comparingLong(LruKey::usedUs).thenComparingLong(LruKey::stamp));

  /** The key that each block has in {@link #settled}, or will have there. */
  private final Map<Block, LruKey> lruKeys = new HashMap<>();

  BlockTable(Region region) {
    pool = region.segment();
    allocator = new Allocator(region, ReplicaRef.HEADER_BYTES, 0);
  }

  /** Returns the node's id, which is part of every new {@link ReplicaRef}. */
  long node() {
    return node;
  }

  /**
   * Draws a new id for the node. Copies under the old id then leave the index, and {@link
   * OrphanSweeper} frees them.
   */
  synchronized void changeNodeId() {
    node = stamps.nextLong();
  }

  Allocator allocator() {
    return allocator;
  }

  MemorySegment valueOf(Block block) {
    return pool.asSlice(block.copy.offset() + ReplicaRef.HEADER_BYTES, block.size);
  }

  boolean holds(Block block) {
    return BlockStamps.holds(pool, block.copy);
  }

  synchronized @Nullable Block find(long stamp) {
    return byStamp.get(stamp);
  }

  /** Returns a new reserved block, or null if there is no room. */
  @Nullable Block reserve(String key, long size, long usedUs) {
    long offset =
        // Allocate outside the lock: committing more of the region can be slow.
        allocator.allocate(ReplicaRef.HEADER_BYTES + size);
    if (offset < 0) {
      return null;
    }
    synchronized (this) {
      Block block = new Block(key, new ReplicaRef(node, offset, stamps.nextLong() | 1), size);
      BlockStamps.set(pool, offset, block.copy.stamp());
      byStamp.put(block.copy.stamp(), block);
      reserved.put(block, false);
      lruKeys.put(block, new LruKey(usedUs, block.copy.stamp()));
      return block;
    }
  }

  /** Ends a reservation, and returns whether the copy is kept. */
  synchronized boolean release(Block block, boolean indexed) {
    if (requireNonNull(reserved.remove(block)) || !indexed) {
      free(block);
      return false;
    }
    settle(block);
    return true;
  }

  /** Ends the reservation of a writer that has disconnected. */
  synchronized void abandon(Block block) {
    assert reserved.containsKey(block) : "only a reserved block has a writer to lose: " + block;
    reserved.remove(block);
    abandoned.put(block, System.nanoTime() + GRACE_NS);
  }

  private void settle(Block block) {
    assert !reserved.containsKey(block)
            && !abandoned.containsKey(block)
            && !dropped.containsKey(block)
        : "a settled block is in no other state: " + block;
    settled.put(requireNonNull(lruKeys.get(block)), block);
  }

  /**
   * Frees a copy that has left the index, after a delay. A reserved block is freed when it is
   * released.
   */
  synchronized void drop(long stamp, long afterUs) {
    Block block = byStamp.get(stamp);
    if (block == null || reserved.replace(block, true) != null) {
      return;
    }
    if (afterUs <= 0) {
      free(block);
    } else {
      settled.remove(requireNonNull(lruKeys.get(block)));
      abandoned.remove(block);
      dropped.put(
          block, System.nanoTime() + Durations.toNanos(Duration.of(afterUs, ChronoUnit.MICROS)));
    }
  }

  /**
   * Frees all dropped blocks without waiting for their leases. Their readers retry with the key's
   * new value.
   */
  synchronized void freeDropped() {
    List.copyOf(dropped.keySet()).forEach(this::free);
  }

  /** Frees the dropped blocks, and settles the abandoned ones, whose time is up. */
  synchronized void tick() {
    due(dropped).forEach(this::free);
    for (Block block : due(abandoned)) {
      abandoned.remove(block);
      settle(block);
    }
  }

  private static List<Block> due(Map<Block, Long> times) {
    long nowNs = System.nanoTime();
    return times.entrySet().stream()
        .filter(each -> nowNs - each.getValue() >= 0)
        .map(Map.Entry::getKey)
        .toList();
  }

  /** Frees a block that is not reserved. Does nothing if it has been freed already. */
  synchronized void free(Block block) {
    assert !reserved.containsKey(block) : "a writer may still be filling " + block;
    if (byStamp.remove(block.copy.stamp(), block)) {
      settled.remove(requireNonNull(lruKeys.remove(block)));
      abandoned.remove(block);
      dropped.remove(block);
      BlockStamps.set(pool, block.copy.offset(), 0);
      allocator.free(block.copy.offset(), block.blockBytes());
    }
  }

  /**
   * Returns up to {@code limit} settled blocks that follow a key, the least recently used first.
   */
  synchronized List<Map.Entry<LruKey, Block>> after(LruKey lruKey, int limit) {
    List<Map.Entry<LruKey, Block>> page = new ArrayList<>();
    for (Map.Entry<LruKey, Block> next = settled.higherEntry(lruKey);
        next != null && page.size() < limit;
        next = settled.higherEntry(next.getKey())) {
      page.add(next);
    }
    return page;
  }

  /** Notes a later use of a settled copy. */
  synchronized void touch(LruKey lruKey, long usedUs) {
    Block block = settled.remove(lruKey);
    if (block != null) {
      lruKeys.put(block, new LruKey(usedUs, lruKey.stamp));
      settle(block);
    }
  }
}
