package io.muster.store.node;

import io.muster.core.pool.Allocator;
import io.muster.core.pool.Region;
import io.muster.store.data.BlockStamps;
import io.muster.store.data.WriterLocks;
import io.muster.store.index.ReplicaRef;
import io.muster.store.index.Ticket;
import java.lang.foreign.MemorySegment;
import java.security.SecureRandom;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.random.RandomGenerator;
import org.jspecify.annotations.Nullable;

/**
 * Allocates and frees the blocks in a node's pool. Thread-safe.
 *
 * <p>A block is in one of three states:
 *
 * <ul>
 *   <li><em>reserved</em>: it belongs to a writer's ticket, and the node has not heard its fate
 *       yet;
 *   <li><em>indexed</em>: the index has referred to it, so nobody writes it any more;
 *   <li><em>dropped</em>: it has left the index, but a lease on it has not run out.
 * </ul>
 *
 * <p>A reserved block that the index never takes is freed only when its writer provably cannot
 * write it: no connection is filling it, and the node holds its ticket's {@link WriterLocks lock}.
 */
final class BlockTable {
  /** One block, which holds a copy of {@code size} bytes. */
  record Block(ReplicaRef copy, long size) {
    long blockBytes() {
      return ReplicaRef.HEADER_BYTES + size;
    }
  }

  /** The blocks of one request. It is compared by identity. */
  static final class Reservation {
    final Ticket ticket;
    final List<Block> blocks;
    final long madeNs = System.nanoTime();

    private Reservation(Ticket ticket, List<Block> blocks) {
      this.ticket = ticket;
      this.blocks = blocks;
    }
  }

  private final MemorySegment pool;
  private final Allocator allocator;

  /** Takes a ticket's lock, or gives null if a writer has it. */
  private final Function<Ticket, WriterLocks.@Nullable Held> locks;

  private final RandomGenerator stamps = new SplittableRandom(new SecureRandom().nextLong());
  private volatile long node = stamps.nextLong();

  /** All blocks. */
  private final Map<Long, Block> byStamp = new HashMap<>();

  private final Set<Reservation> reservations = new LinkedHashSet<>();

  /** The stamps of the reserved blocks. */
  private final Set<Long> reserved = new HashSet<>();

  /** The stamps of the reserved blocks that a connection is filling. */
  private final Set<Long> filling = new HashSet<>();

  /**
   * The stamps of the dropped blocks, each with the {@link System#nanoTime} at which it is freed.
   */
  private final Map<Long, Long> dropped = new HashMap<>();

  /** Rises whenever a block is dropped or freed, or a reservation ends. */
  private long changes;

  BlockTable(Region region, Function<Ticket, WriterLocks.@Nullable Held> locks) {
    pool = region.segment();
    allocator = new Allocator(region, ReplicaRef.HEADER_BYTES, 0);
    this.locks = locks;
  }

  /** Returns the node's id, which is part of every new {@link ReplicaRef}. */
  long node() {
    return node;
  }

  /**
   * Frees all blocks but the reserved ones, and draws a new id, because the index has forgotten
   * them.
   */
  synchronized void startAsNewNode() {
    node = stamps.nextLong();
    byStamp.keySet().stream()
        .filter(stamp -> !reserved.contains(stamp))
        .toList()
        .forEach(this::free);
  }

  Allocator allocator() {
    return allocator;
  }

  synchronized long changes() {
    return changes;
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

  /**
   * Returns a new reserved block, or null if there is no room. The caller must pass it to {@link
   * #assign}.
   */
  @Nullable Block allocate(long size, boolean mayGrow) {
    // Allocate outside the lock: committing more of the region can be slow.
    long offset = allocator.allocate(ReplicaRef.HEADER_BYTES + size, mayGrow);
    if (offset < 0) {
      return null;
    }
    synchronized (this) {
      Block block = new Block(new ReplicaRef(node, offset, stamps.nextLong() | 1), size);
      BlockStamps.set(pool, offset, block.copy.stamp());
      byStamp.put(block.copy.stamp(), block);
      reserved.add(block.copy.stamp());
      return block;
    }
  }

  synchronized void assign(Ticket ticket, List<Block> blocks) {
    if (!blocks.isEmpty()) {
      reservations.add(new Reservation(ticket, blocks));
    }
  }

  /** Returns the reservations, the oldest first. */
  synchronized List<Reservation> reservations() {
    return List.copyOf(reservations);
  }

  /** Returns a reserved block for a connection to fill, or null if it has been taken back. */
  synchronized @Nullable Block beginFill(long stamp) {
    return reserved.contains(stamp) && filling.add(stamp) ? byStamp.get(stamp) : null;
  }

  synchronized void endFill(long stamp) {
    filling.remove(stamp);
  }

  /**
   * Ends a reservation whose ticket is closed, and frees those of its blocks that the index has not
   * taken. Does nothing while they may still be written.
   */
  synchronized void settle(Reservation reservation, Set<Long> unused) {
    List<Long> all = reservation.blocks.stream().map(block -> block.copy.stamp()).toList();
    List<Long> toFree = all.stream().filter(unused::contains).filter(reserved::contains).toList();
    try (WriterLocks.Held lock = toFree.isEmpty() ? () -> {} : locks.apply(reservation.ticket)) {
      if (lock != null && toFree.stream().noneMatch(filling::contains)) {
        toFree.forEach(this::free);
        all.forEach(reserved::remove);
        reservations.remove(reservation);
        changes++;
      }
    }
  }

  /** Frees a copy that the index has referred to and has let go of, after the rest of its lease. */
  synchronized void drop(long stamp, long leaseLeftUs) {
    if (leaseLeftUs <= 0) {
      free(stamp);
    } else if (byStamp.containsKey(stamp)) {
      reserved.remove(stamp);
      dropped.put(stamp, System.nanoTime() + TimeUnit.MICROSECONDS.toNanos(leaseLeftUs));
      changes++;
    }
  }

  /** Frees the dropped blocks whose leases have run out. */
  synchronized void freeExpired() {
    long nowNs = System.nanoTime();
    dropped.entrySet().stream()
        .filter(each -> nowNs - each.getValue() >= 0)
        .map(Map.Entry::getKey)
        .toList()
        .forEach(this::free);
  }

  /** Frees all dropped blocks. Their readers go on with the key's new value. */
  synchronized void freeDropped() {
    List.copyOf(dropped.keySet()).forEach(this::free);
  }

  private void free(long stamp) {
    Block block = byStamp.remove(stamp);
    if (block != null) {
      reserved.remove(stamp);
      dropped.remove(stamp);
      BlockStamps.set(pool, block.copy.offset(), 0);
      allocator.free(block.copy.offset(), block.blockBytes());
      changes++;
    }
  }
}
