package io.muster.store.node;

import io.muster.core.OperationTimeoutException;
import io.muster.core.internal.Log;
import io.muster.store.index.BlockReport;
import io.muster.store.index.Entry;
import io.muster.store.index.Garbage;
import io.muster.store.index.Index;
import io.muster.store.index.NodeInfo;
import io.muster.store.node.BlockTable.Reservation;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Supplier;

/**
 * Keeps a node's blocks in step with the index. It frees the copies that the index has let go of,
 * and the reserved blocks that it can no longer take, and lists the node again if the store has
 * gone on without it. Thread-safe.
 */
final class BlockCollector {
  private final BlockTable blocks;
  private final Index index;
  private final Supplier<NodeInfo> info;

  /** The stamps of the garbage in the last answer, which the next report confirms. */
  private List<Long> collected = List.of();

  /** Whether the node is leaving, and so must not be listed again. */
  private volatile boolean leaving;

  private volatile boolean answered = true;

  BlockCollector(BlockTable blocks, Index index, Supplier<NodeInfo> info) {
    this.blocks = blocks;
    this.index = index;
    this.info = info;
  }

  void beginLeaving() {
    leaving = true;
  }

  /**
   * Collects, unless the index did not answer the last attempt. Then it would only hold the caller
   * up.
   */
  void collectIfPossible() {
    try {
      if (answered) {
        collect();
      }
    } catch (OperationTimeoutException e) {
      Log.debug("The store's node cannot reach the index.", e);
    }
  }

  synchronized void collect() {
    try {
      report();
      answered = true;
    } catch (OperationTimeoutException e) {
      answered = false;
      throw e;
    }
  }

  private void report() {
    BlockReport.Answer answer;
    do {
      List<Reservation> asked = oldestReservations();
      answer =
          index.report(
              new BlockReport(
                  blocks.node(), collected, asked.stream().map(BlockCollector::describe).toList()));
      answer.garbage().forEach(each -> blocks.drop(each.stamp(), each.leaseLeftUs()));
      collected = answer.garbage().stream().map(Garbage::stamp).toList();
      Set<Long> unused = new HashSet<>(answer.unused());
      answer.closed().forEach(position -> blocks.settle(asked.get(position.intValue()), unused));
    } while (collected.size() == Entry.MAX_BATCH);
    blocks.freeExpired();
    if (!answer.listed() && !leaving) {
      blocks.startAsNewNode();
      index.register(info.get());
    }
  }

  private List<Reservation> oldestReservations() {
    List<Reservation> all = blocks.reservations();
    int count = 0;
    for (long stamps = 0;
        count < all.size()
            && (stamps += all.get(count).blocks.size()) <= BlockReport.MAX_STAMPS; ) {
      count++;
    }
    return all.subList(0, count);
  }

  private static BlockReport.Reserved describe(Reservation reservation) {
    return new BlockReport.Reserved(
        reservation.ticket,
        reservation.blocks.stream().map(block -> block.copy().stamp()).toList());
  }
}
