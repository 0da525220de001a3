package io.muster.store.node;

import io.muster.core.OperationTimeoutException;
import io.muster.store.data.Grant;
import io.muster.store.index.Index;
import io.muster.store.index.Ticket;
import io.muster.store.net.RetryDeadline;
import io.muster.store.node.BlockTable.Block;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.locks.ReentrantLock;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Finds blocks for writers: in memory that is in use already if it can, then in new memory, and
 * last by eviction. Requests take turns, so that small ones do not take the room that is being made
 * for a large one. Thread-safe.
 */
final class BlockReserver {
  /** How long a request keeps its turn while it waits for other writers, or tries again. */
  private static final Duration MAX_WAIT = Duration.ofMillis(200);

  private final BlockTable blocks;
  private final BlockCollector collector;
  private final Index index;
  private final ReentrantLock turn = new ReentrantLock(true);

  BlockReserver(BlockTable blocks, BlockCollector collector, Index index) {
    this.blocks = blocks;
    this.collector = collector;
    this.index = index;
  }

  Grant reserve(Ticket ticket, List<Long> sizes, boolean mayEvict) {
    @Nullable Block[] found = new Block[sizes.size()];
    Grant.Shortage shortage = Grant.Shortage.PROTECTED;
    turn.lock();
    try {
      if (!allocate(sizes, found, false)) {
        collector.collect();
        if (!allocate(sizes, found, true) && mayEvict) {
          shortage = evictFor(ticket, sizes, found);
        }
      }
    } catch (OperationTimeoutException indexUnavailable) {
      shortage = Grant.Shortage.BUSY;
    } finally {
      // The next request must see these blocks as a writer's, or it would take them for pinned.
      blocks.assign(ticket, Stream.of(found).filter(Objects::nonNull).toList());
      turn.unlock();
    }
    return new Grant(
        Stream.of(found).map(block -> Optional.ofNullable(block).map(Block::copy)).toList(),
        shortage);
  }

  /** Allocates the blocks that are still missing, and returns whether all are there. */
  private boolean allocate(List<Long> sizes, @Nullable Block[] found, boolean mayGrow) {
    long refused = Long.MAX_VALUE;
    for (int i = 0; i < found.length; i++) {
      if (found[i] == null && sizes.get(i) < refused) {
        found[i] = blocks.allocate(sizes.get(i), mayGrow);
        refused = found[i] == null ? sizes.get(i) : refused;
      }
    }
    return refused == Long.MAX_VALUE;
  }

  private Grant.Shortage evictFor(Ticket ticket, List<Long> sizes, @Nullable Block[] found) {
    RetryDeadline deadline = new RetryDeadline(MAX_WAIT);
    while (true) {
      long changes = blocks.changes();
      blocks.freeDropped();
      if (allocate(sizes, found, true)) {
        return Grant.Shortage.PROTECTED;
      }
      List<BlockTable.Reservation> writers =
          blocks.reservations().stream().filter(each -> !each.ticket.equals(ticket)).toList();
      List<Long> missing =
          IntStream.range(0, found.length)
              .filter(i -> found[i] == null)
              .mapToObj(sizes::get)
              .toList();
      EvictionPlan plan = new EvictionPlan(blocks, index, missing);
      List<Long> victims = plan.victims();
      if (!victims.isEmpty() && index.evict(blocks.node(), victims)) {
        victims.forEach(stamp -> blocks.drop(stamp, 0));
        continue;
      }
      boolean mayFitSoon = !victims.isEmpty() || plan.mayFitAfter(writers);
      // A value that was replaced during the planning was neither evictable nor free.
      collector.collect();
      boolean changed = blocks.changes() != changes;
      if (!mayFitSoon && !changed) {
        return blocks.allocator().isRefusedMemory()
            ? Grant.Shortage.SHARED_MEMORY_FULL
            : Grant.Shortage.PROTECTED;
      }
      boolean isWorthWaiting =
          changed
              || writers.stream()
                  .anyMatch(each -> System.nanoTime() - each.madeNs < MAX_WAIT.toNanos());
      if (!isWorthWaiting || deadline.hasPassed()) {
        return Grant.Shortage.BUSY;
      }
      deadline.pause();
    }
  }
}
