package io.muster.store.node;

import io.muster.core.OperationTimeoutException;
import io.muster.store.client.Batches;
import io.muster.store.client.NewValue;
import io.muster.store.client.NoRoomException;
import io.muster.store.client.NodeLinks;
import io.muster.store.client.ValueReader;
import io.muster.store.client.ValueWriter;
import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.index.RepairPage;
import io.muster.store.net.Timeouts;
import java.util.Iterator;
import java.util.List;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * Writes new copies of values that have too few. The leader does that for the copies of lost nodes,
 * and a node that is leaving does it for its own.
 */
final class ReplicaRepair {
  /** How often values that found no room are tried again, if the list of nodes stays the same. */
  private static final long PERIOD_NS = 3 * Timeouts.FAILURE.toNanos();

  private final Index index;
  private final NodeLinks nodes;
  private final ValueReader reader;
  private final ValueWriter writer;

  /** The nodes that were listed during the last pass, or none if that pass has to be repeated. */
  private Set<Long> repairedFor = Set.of();

  /** When the last pass ended. */
  private long repairedNs;

  ReplicaRepair(Index index, NodeLinks nodes, ValueReader reader, ValueWriter writer) {
    this.index = index;
    this.nodes = nodes;
    this.reader = reader;
    this.writer = writer;
  }

  /** Makes a pass if this node leads, and one may help. An extra copy is not worth an eviction. */
  void runIfDue(boolean leading) {
    Set<Long> listed = leading ? nodes.ids() : Set.of();
    if (listed.equals(repairedFor) && System.nanoTime() - repairedNs < PERIOD_NS) {
      return;
    }
    repairedFor = Set.of();
    if (leading && copyAll(0, _ -> true, Entry.MAX_REPLICAS, false)) {
      repairedFor = listed;
    }
    repairedNs = System.nanoTime();
  }

  /**
   * Copies the values of a leaving node to the others. The only copies of pinned values go first,
   * and may evict. Returns how many values are left with no copy elsewhere.
   */
  long handOver(long node) {
    Predicate<Entry> isOnlyHere = entry -> nodes.stayingCopies(entry).isEmpty();
    var _ = copyAll(node, isOnlyHere.and(Entry::pinned), 1, true);
    var _ = copyAll(node, isOnlyHere, 1, false);
    var _ = copyAll(node, isOnlyHere.negate(), Entry.MAX_REPLICAS, false);
    return pages(node).flatMap(List::stream).filter(isOnlyHere).count();
  }

  private Stream<List<Entry>> pages(long node) {
    return Stream.iterate(
            index.underReplicated(node, 0),
            page -> !page.entries().isEmpty(),
            page -> index.underReplicated(node, page.cursor()))
        .map(RepairPage::entries);
  }

  /** Returns false if it failed in a way that is worth another pass soon. */
  private boolean copyAll(long node, Predicate<Entry> wanted, int mostCopies, boolean mayEvict) {
    boolean complete = true;
    for (Iterator<List<Entry>> pages = pages(node).iterator(); pages.hasNext(); ) {
      List<Entry> entries =
          pages.next().stream()
              .filter(wanted)
              .filter(entry -> nodes.stayingCopies(entry).size() < nodes.staying().size())
              .toList();
      for (List<Entry> batch : Batches.of(entries, Entry::storedSize)) {
        complete &= copy(batch, mostCopies, mayEvict);
      }
    }
    return complete;
  }

  /** Copies a batch or, if that fails, each of its values alone. */
  private boolean copy(List<Entry> batch, int mostCopies, boolean mayEvict) {
    try {
      writer.addCopies(
          batch.stream()
              .map(
                  entry ->
                      new NewValue(
                          entry, reader.bytesOf(entry), Math.min(entry.replicas(), mostCopies)))
              .toList(),
          mayEvict);
      return true;
    } catch (NoRoomException | ValueReader.CopyUnavailable | OperationTimeoutException e) {
      return batch.size() == 1
          ? e instanceof NoRoomException
          : !batch.stream()
              .map(entry -> copy(List.of(entry), mostCopies, mayEvict))
              .toList()
              .contains(false);
    }
  }
}
