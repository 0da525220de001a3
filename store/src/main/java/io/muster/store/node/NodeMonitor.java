package io.muster.store.node;

import io.muster.core.MusterException;
import io.muster.core.internal.Log;
import io.muster.store.client.NodeLinks;
import io.muster.store.cluster.IndexServer;
import io.muster.store.data.NodeLink;
import io.muster.store.index.Index;
import io.muster.store.index.NodeInfo;
import io.muster.store.net.Concurrently;
import io.muster.store.net.Timeouts;
import io.muster.transport.host.ShmDirectory;
import java.io.IOException;
import java.net.ConnectException;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The failure detector for nodes. Every member of the index probes every node, so that a new leader
 * knows at once which are silent. The leader unregisters those that are dead or silent for too
 * long.
 */
final class NodeMonitor implements Runnable {
  /**
   * How many probes in a row a silent node must miss while this process leads. Time alone would not
   * do, because this process may itself have been paused or cut off.
   */
  private static final int MIN_MISSES = 2;

  private record Silence(long sinceNs, int misses) {}

  private final IndexServer server;
  private final Index index;
  private final NodeLinks nodes;
  private final Map<Long, Silence> silences = new ConcurrentHashMap<>();

  NodeMonitor(IndexServer server, Index index, NodeLinks nodes) {
    this.server = server;
    this.index = index;
    this.nodes = nodes;
  }

  @Override
  public void run() {
    List<NodeLink> links = server.isMember() ? nodes.all() : List.of();
    silences.keySet().retainAll(links.stream().map(link -> link.info().id()).toList());
    List<Optional<String>> causes = Concurrently.map(links, this::lossCauseOf);
    for (int i = 0; i < links.size(); i++) {
      if (causes.get(i).isPresent() && server.isLeading()) {
        unregister(links.get(i).info(), causes.get(i).get());
      }
    }
  }

  private void unregister(NodeInfo node, String cause) {
    if (index.nodes().stream().anyMatch(each -> each.id() == node.id())) {
      index.unregister(node.id());
      Log.warn("The store goes on without %s, which %s.".formatted(node, cause));
      ShmDirectory.sweep();
    }
    nodes.refresh();
  }

  /** Probes a node, and returns why it counts as lost, if it does. */
  private Optional<String> lossCauseOf(NodeLink link) {
    long id = link.info().id();
    long askedNs = System.nanoTime();
    boolean leading = server.isLeading();
    try {
      link.probe();
      silences.remove(id);
      return Optional.empty();
    } catch (ConnectException refused) {
      return Optional.of("has died");
    } catch (IOException | MusterException e) {
      Silence earlier = silences.getOrDefault(id, new Silence(askedNs, 0));
      Silence silence = new Silence(earlier.sinceNs, leading ? earlier.misses + 1 : 0);
      silences.put(id, silence);
      boolean overdue = System.nanoTime() - silence.sinceNs >= Timeouts.FAILURE.toNanos();
      return overdue && silence.misses >= MIN_MISSES
          ? Optional.of("does not answer (" + e.getMessage() + ")")
          : Optional.empty();
    }
  }
}
