package io.muster.store.node;

import io.muster.core.MusterException;
import io.muster.store.client.NodeLinks;
import io.muster.store.data.NodeLink;
import io.muster.store.index.HazelcastSession;
import io.muster.store.index.Index;
import io.muster.store.index.NodeInfo;
import io.muster.transport.host.ShmDirectory;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.net.ConnectException;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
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
    silences.keySet().retainAll(nodes.ids());
    for (NodeLink link : nodes.all()) {
      NodeInfo info = link.info();
      String lossCause = lossCauseOf(link);
      if (lossCause != null) {
        String message = "The store goes on without %s, which %s.".formatted(info, lossCause);
        System.getLogger("io.muster").log(Level.WARNING, message);
        index.unregister(info);
        ShmDirectory.sweep();
      }
    }
  }

  /** Probes a node, and returns why it counts as lost, or null if it does not. */
  private @Nullable String lossCauseOf(NodeLink link) {
    NodeInfo info = link.info();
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
      Silence earlier = silences.getOrDefault(info.id(), new Silence(askedNs, 0));
      Silence silence = new Silence(earlier.sinceNs, earlier.misses + 1);
      silences.put(info.id(), silence);
      boolean overdue =
          System.nanoTime() - silence.sinceNs >= HazelcastSession.FAILURE_TIMEOUT.toNanos();
      return overdue && silence.misses >= MIN_MISSES
          ? "does not answer (" + e.getMessage() + ")"
          : null;
    }
  }
}
