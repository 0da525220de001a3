package io.muster.store.node;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Durations;
import io.muster.core.pool.Allocator;
import io.muster.core.pool.Region;
import io.muster.store.data.Stamps;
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
  record Item(String key, ReplicaRef copy, long size) {
    long blockBytes() {
      return ReplicaRef.HEADER_BYTES + size;
    }

    boolean isNamedBy(@Nullable Entry entry) {
      return entry != null && entry.copies().contains(copy);
    }
  }

  /**
   * When a copy was last known to be used. Readers tell only the index, so it may have been since.
   */
  record Age(long usedUs, long stamp) {
    static final Age BEFORE_ALL = new Age(Long.MIN_VALUE, Long.MIN_VALUE);
  }

  private final MemorySegment pool;
  private final Allocator allocator;
  private final RandomGenerator stamps = new SplittableRandom(new SecureRandom().nextLong());
  private volatile long node = stamps.nextLong();
  private final Map<Long, Item> items = new HashMap<>();

  /** Those that a writer has reserved, and whether they have been dropped meanwhile. */
  private final Map<Item, Boolean> held = new HashMap<>();

  /** Those whose writer has gone, and those that are dropped but leased; each until when. */
  private final Map<Item, Long> abandoned = new HashMap<>();

  private final Map<Item, Long> dropped = new HashMap<>();

  /** All the others, which are <em>settled</em>: they may go if the index does not name them. */
  private final TreeMap<Age, Item> byAge =
      new TreeMap<>(Comparator.comparingLong(Age::usedUs).thenComparingLong(Age::stamp));

  private final Map<Item, Age> ages = new HashMap<>();

  BlockTable(Region region) {
    pool = region.segment();
    allocator = new Allocator(region, ReplicaRef.HEADER_BYTES, 0);
  }

  /** Returns the id of the node, which its copies bear. */
  long node() {
    return node;
  }

  /** Makes it another node. The index gives up the old one's copies, and they are then swept. */
  synchronized void rename() {
    node = stamps.nextLong();
  }

  Allocator allocator() {
    return allocator;
  }

  MemorySegment valueOf(Item item) {
    return pool.asSlice(item.copy.offset() + ReplicaRef.HEADER_BYTES, item.size);
  }

  boolean holds(Item item) {
    return Stamps.holds(pool, item.copy);
  }

  synchronized @Nullable Item find(long stamp) {
    return items.get(stamp);
  }

  /** Returns a new block that is held, or null if there is no room. */
  @Nullable Item reserve(String key, long size, long usedUs) {
    long offset =
        allocator.allocate(ReplicaRef.HEADER_BYTES + size); // It may grow, so not under the lock.
    if (offset < 0) {
      return null;
    }
    synchronized (this) {
      Item item = new Item(key, new ReplicaRef(node, offset, stamps.nextLong() | 1), size);
      Stamps.set(pool, offset, item.copy.stamp());
      items.put(item.copy.stamp(), item);
      held.put(item, false);
      ages.put(item, new Age(usedUs, item.copy.stamp()));
      return item;
    }
  }

  /** Ends a reservation, and returns whether the copy is kept. */
  synchronized boolean release(Item item, boolean named) {
    if (requireNonNull(held.remove(item)) || !named) {
      free(item);
      return false;
    }
    settle(item);
    return true;
  }

  synchronized void abandon(Item item) {
    held.remove(item);
    abandoned.put(item, System.nanoTime() + GRACE_NS);
  }

  private void settle(Item item) {
    byAge.put(requireNonNull(ages.get(item)), item);
  }

  /** Frees a copy that the index no longer names, when its lease is over. */
  synchronized void drop(long stamp, long afterUs) {
    Item item = items.get(stamp);
    if (item == null || held.replace(item, true) != null) {
      return;
    }
    if (afterUs <= 0) {
      free(item);
    } else {
      byAge.remove(requireNonNull(ages.get(item)));
      abandoned.remove(item);
      dropped.put(
          item, System.nanoTime() + Durations.toNanos(Duration.of(afterUs, ChronoUnit.MICROS)));
    }
  }

  /** Frees what is dropped before its lease is over. Its readers move on to the key's new value. */
  synchronized void freeDropped() {
    List.copyOf(dropped.keySet()).forEach(this::free);
  }

  /** Moves on the copies whose time has come. */
  synchronized void tick() {
    due(dropped).forEach(this::free);
    for (Item item : due(abandoned)) {
      abandoned.remove(item);
      settle(item);
    }
  }

  private static List<Item> due(Map<Item, Long> times) {
    long nowNs = System.nanoTime();
    return times.entrySet().stream()
        .filter(each -> nowNs - each.getValue() >= 0)
        .map(Map.Entry::getKey)
        .toList();
  }

  /** Frees a copy that no writer holds, unless it has been freed already. */
  synchronized void free(Item item) {
    if (items.remove(item.copy.stamp(), item)) {
      byAge.remove(requireNonNull(ages.remove(item)));
      abandoned.remove(item);
      dropped.remove(item);
      Stamps.set(pool, item.copy.offset(), 0);
      allocator.free(item.copy.offset(), item.blockBytes());
    }
  }

  /** Returns the next few settled copies, the least recently used first. */
  synchronized List<Map.Entry<Age, Item>> after(Age age, int limit) {
    List<Map.Entry<Age, Item>> page = new ArrayList<>();
    for (Map.Entry<Age, Item> next = byAge.higherEntry(age);
        next != null && page.size() < limit;
        next = byAge.higherEntry(next.getKey())) {
      page.add(next);
    }
    return page;
  }

  /** Notes a later use of a settled copy. */
  synchronized void touch(Age age, long usedUs) {
    Item item = byAge.remove(age);
    if (item != null) {
      ages.put(item, new Age(usedUs, age.stamp));
      settle(item);
    }
  }
}
