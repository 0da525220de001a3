package io.muster.store.client;

import static java.util.Objects.requireNonNull;

import io.muster.store.data.NodeLink;
import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.index.NodeInfo;
import io.muster.store.index.ReplicaRef;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** The links to the nodes that the index lists. Thread-safe. */
public final class NodeLinks implements AutoCloseable {
  private final Index index;
  private final Function<NodeInfo, NodeLink> linkFactory;
  private final Map<Long, NodeLink> links = new ConcurrentHashMap<>();
  private boolean closed;

  public NodeLinks(Index index, Function<NodeInfo, NodeLink> linkFactory) {
    this.index = index;
    this.linkFactory = linkFactory;
  }

  /**
   * Reads the list of nodes again. Closes the links to nodes that are no longer listed, which ends
   * the calls that wait for them.
   */
  public synchronized void refresh() {
    List<NodeInfo> infos = closed ? List.of() : index.nodes();
    Set<Long> listed = infos.stream().map(NodeInfo::id).collect(Collectors.toSet());
    for (long id : ids()) {
      if (!listed.contains(id)) {
        requireNonNull(links.remove(id)).close();
      }
    }
    infos.forEach(info -> links.computeIfAbsent(info.id(), _ -> linkFactory.apply(info)));
  }

  /** Returns the ids of the nodes. */
  public Set<Long> ids() {
    return Set.copyOf(links.keySet());
  }

  public List<NodeLink> all() {
    return List.copyOf(links.values());
  }

  /** Returns the link to a copy's node, or null if that has left the store. */
  @Nullable NodeLink linkTo(ReplicaRef copy) {
    NodeLink link = links.get(copy.node());
    return link != null ? link : lookUp(copy.node());
  }

  private synchronized @Nullable NodeLink lookUp(long node) {
    if (closed) {
      // A closed store has no links, so without this check every copy would seem lost.
      throw new IllegalStateException("The store is closed.");
    }
    refresh();
    return links.get(node);
  }

  /** Returns whether a copy's node is in the store. */
  public boolean has(ReplicaRef copy) {
    return linkTo(copy) != null;
  }

  /** Returns how many of an entry's copies are on nodes that are in the store. */
  public int copiesOf(@Nullable Entry entry) {
    return entry == null ? 0 : (int) entry.copies().stream().filter(this::has).count();
  }

  /**
   * Asks the nodes to free the copies of an entry that has left the index. A node that misses the
   * request frees its copy in a later sweep.
   */
  void drop(Entry entry) {
    for (ReplicaRef copy : entry.copies()) {
      NodeLink link = linkTo(copy);
      try {
        if (link != null) {
          link.drop(copy, Math.max(0, entry.leaseEndUs() - Entry.nowUs()));
        }
      } catch (IOException e) {
        System.getLogger("io.muster").log(Level.DEBUG, "Could not drop " + copy, e);
      }
    }
  }

  @Override
  public synchronized void close() {
    closed = true;
    refresh();
  }
}
