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

/** The copies in a node's pool. Thread-safe. */
final class BlockTable {
  /** For how long the index may yet come to name the copy of a writer that has gone. */
  private static final long GRACE_NS = TimeUnit.SECONDS.toNanos(3);

  /** One copy. */
  record Block(String key, ReplicaRef copy, long size) {
    long blockBytes() {
      return ReplicaRef.HEADER_BYTES + size;
    }

    boolean isIndexedBy(@Nullable Entry entry) {
      return entry != null && entry.copies().contains(copy);
    }
  }

  /**
   * When a copy was last known to be used. Readers tell only the index, so it may have been since.
   */
  record LruKey(long usedUs, long stamp) {
    static final LruKey BEFORE_ALL = new LruKey(Long.MIN_VALUE, Long.MIN_VALUE);
  }

  private final MemorySegment pool;
  private final Allocator allocator;
  private final RandomGenerator stamps = new SplittableRandom(new SecureRandom().nextLong());
  private volatile long node = stamps.nextLong();
  private final Map<Long, Block> byStamp = new HashMap<>();

  /** Those that a writer has reserved, and whether they have been dropped meanwhile. */
  private final Map<Block, Boolean> reserved = new HashMap<>();

  /** Those whose writer has gone, and those that are dropped but leased; each until when. */
  private final Map<Block, Long> abandoned = new HashMap<>();

  private final Map<Block, Long> dropped = new HashMap<>();

  /** All the others, which are <em>settled</em>: they may go if the index does not name them. */
  private final TreeMap<LruKey, Block> settled =
      new TreeMap<>(Comparator.comparingLong(LruKey::usedUs).thenComparingLong(LruKey::stamp));

  private final Map<Block, LruKey> lruKeys = new HashMap<>();

  BlockTable(Region region) {
    pool = region.segment();
    allocator = new Allocator(region, ReplicaRef.HEADER_BYTES, 0);
  }

  /** Returns the id of the node, which its copies bear. */
  long node() {
    return node;
  }

  /** Makes it another node. The index gives up the old one's copies, and they are then swept. */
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

  /** Returns a new block that is held, or null if there is no room. */
  @Nullable Block reserve(String key, long size, long usedUs) {
    long offset =
        allocator.allocate(ReplicaRef.HEADER_BYTES + size); // It may grow, so not under the lock.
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

  synchronized void abandon(Block block) {
    reserved.remove(block);
    abandoned.put(block, System.nanoTime() + GRACE_NS);
  }

  private void settle(Block block) {
    settled.put(requireNonNull(lruKeys.get(block)), block);
  }

  /** Frees a copy that the index no longer names, when its lease is over. */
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

  /** Frees what is dropped before its lease is over. Its readers move on to the key's new value. */
  synchronized void freeDropped() {
    List.copyOf(dropped.keySet()).forEach(this::free);
  }

  /** Moves on the copies whose time has come. */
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

  /** Frees a copy that no writer holds, unless it has been freed already. */
  synchronized void free(Block block) {
    if (byStamp.remove(block.copy.stamp(), block)) {
      settled.remove(requireNonNull(lruKeys.remove(block)));
      abandoned.remove(block);
      dropped.remove(block);
      BlockStamps.set(pool, block.copy.offset(), 0);
      allocator.free(block.copy.offset(), block.blockBytes());
    }
  }

  /** Returns the next few settled copies, the least recently used first. */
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
