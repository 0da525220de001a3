package io.muster.store.node;

import io.muster.core.MusterException;
import io.muster.store.client.NodeLinks;
import io.muster.store.data.NodeLink;
import io.muster.store.index.HazelcastSession;
import io.muster.store.index.Index;
import io.muster.store.index.NodeInfo;
import io.muster.transport.link.SharedMemory;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.net.ConnectException;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * The store's failure detector. On the coordinator, it probes every node, and unregisters those
 * that are dead or have been silent for too long.
 */
final class NodeMonitor implements Runnable {
  /** How long a node may take to answer one probe. */
  static final Duration PROBE_TIMEOUT = Duration.ofSeconds(2);

  /**
   * How many probes in a row a silent node must miss. Time alone would not do, because this process
   * may itself have been paused.
   */
  private static final int MIN_MISSES = 3;

  private record Silence(long sinceNs, int misses) {}

  private final HazelcastSession hazelcast;
  private final Index index;
  private final NodeLinks nodes;
  private final Map<Long, Silence> silences = new HashMap<>();

  NodeMonitor(HazelcastSession hazelcast, Index index, NodeLinks nodes) {
    this.hazelcast = hazelcast;
    this.index = index;
    this.nodes = nodes;
  }

  /** Returns whether this process is the oldest member of Hazelcast's cluster. */
  static boolean isCoordinator(HazelcastSession hazelcast) {
    return hazelcast.memberNames().getFirst().equals(hazelcast.memberName());
  }

  @Override
  public void run() {
    if (!isCoordinator(hazelcast)) {
      silences.clear();
      return;
    }
    nodes.refresh();
    Map<Long, NodeLink> links =
        nodes.all().stream().collect(Collectors.toMap(link -> link.info().id(), link -> link));
    silences.keySet().retainAll(links.keySet());
    for (NodeInfo info : index.nodes()) {
      NodeLink link = links.get(info.id());
      String lossCause = link == null ? null : lossCauseOf(info, link);
      if (lossCause != null) {
        System.getLogger("io.muster")
            .log(Level.WARNING, "The store goes on without " + info + ", which " + lossCause + ".");
        index.unregister(info);
        SharedMemory.sweep();
      }
    }
  }

  /** Probes a node, and returns why it counts as lost, or null if it does not. */
  private @Nullable String lossCauseOf(NodeInfo info, NodeLink link) {
    if (!info.member().isEmpty() && !hazelcast.memberNames().contains(info.member())) {
      return "has left the index's cluster";
    }
    long askedNs = System.nanoTime();
    try {
      link.hello();
      silences.remove(info.id());
      return null;
    } catch (ConnectException refused) {
      return "has died";
    } catch (IOException | MusterException e) {
      Silence silence =
          silences.merge(
              info.id(),
              new Silence(askedNs, 1),
              (old, _) -> new Silence(old.sinceNs, old.misses + 1));
      return silence.misses >= MIN_MISSES
              && System.nanoTime() - silence.sinceNs >= HazelcastSession.FAILURE_TIMEOUT.toNanos()
          ? "does not answer (" + e.getMessage() + ")"
          : null;
    }
  }
}
