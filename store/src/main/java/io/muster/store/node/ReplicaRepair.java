package io.muster.store.node;

import io.muster.core.OperationTimeoutException;
import io.muster.store.client.NoRoomException;
import io.muster.store.client.NodeLinks;
import io.muster.store.client.ValueReader;
import io.muster.store.client.ValueWriter;
import io.muster.store.index.Entry;
import io.muster.store.index.HazelcastSession;
import io.muster.store.index.Index;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/**
 * On the coordinator, removes the copies of lost nodes from the index, and writes new ones. It
 * scans all keys whenever the list of nodes changes, and every 30 s for copies lost in other ways.
 */
final class ReplicaRepair implements Runnable {
  private static final long PERIOD_NS = TimeUnit.SECONDS.toNanos(30);
  private static final int PAGE = 500;

  private final HazelcastSession hazelcast;
  private final Index index;
  private final NodeLinks nodes;
  private final ValueReader reader;
  private final ValueWriter writer;

  /** The nodes that were listed during the last scan, or none if that scan has to be repeated. */
  private Set<Long> repairedFor = Set.of();

  /** When the last scan ended. */
  private long repairedNs;

  ReplicaRepair(HazelcastSession hazelcast, Index index, NodeLinks nodes) {
    this.hazelcast = hazelcast;
    this.index = index;
    this.nodes = nodes;
    // With no timeout, a failing node does not hold up the scan. The next scan tries again.
    reader = new ValueReader(index, nodes, Duration.ZERO);
    writer = new ValueWriter(index, nodes, Duration.ZERO);
  }

  @Override
  public void run() {
    Set<Long> listed = NodeMonitor.isCoordinator(hazelcast) ? nodes.ids() : Set.of();
    if (listed.equals(repairedFor) && System.nanoTime() - repairedNs < PERIOD_NS) {
      return;
    }
    repairedFor = Set.of();
    boolean complete = true;
    List<String> keys = listed.isEmpty() ? List.of() : index.keys();
    for (int from = 0; from < keys.size(); from += PAGE) {
      for (Map.Entry<String, Entry> each :
          index.getAll(keys.subList(from, Math.min(from + PAGE, keys.size()))).entrySet()) {
        complete &=
            nodes.copiesOf(each.getValue()) == each.getValue().replicas() || repair(each.getKey());
      }
    }
    repairedFor = complete ? listed : Set.of();
    repairedNs = System.nanoTime();
  }

  /** Restores a key's copies. Returns false if it failed in a way that is worth retrying soon. */
  private boolean repair(String key) {
    try {
      var _ =
          reader.read(
              key,
              entry -> entry == null ? null : entry.without(copy -> !nodes.has(copy)),
              (entry, value) -> {
                writer.restore(key, entry, value);
                return true;
              });
      return true;
    } catch (NoRoomException e) {
      return true;
    } catch (OperationTimeoutException e) {
      return false;
    }
  }
}
