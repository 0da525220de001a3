package io.muster.store.client;

import static java.util.Objects.requireNonNull;

import io.muster.store.data.NodeLink;
import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.index.NodeInfo;
import io.muster.store.index.ReplicaRef;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The links to the nodes that the index lists. Thread-safe. */
public final class NodeLinks implements AutoCloseable {
  private final Index index;
  private final Function<NodeInfo, NodeLink> linkFactory;
  private final Map<Long, NodeLink> links = new ConcurrentHashMap<>();

  /**
   * For each number of nodes that the store has fallen below, the {@link System#nanoTime} of that.
   */
  private final Map<Integer, Long> fellBelowNs = new ConcurrentHashMap<>();

  /** How many refreshes have begun. */
  private final AtomicLong refreshes = new AtomicLong();

  /** The number of the last refresh that has been applied. */
  private long applied;

  private boolean closed;

  public NodeLinks(Index index, Function<NodeInfo, NodeLink> linkFactory) {
    this.index = index;
    this.linkFactory = linkFactory;
  }

  /**
   * Reads the list of nodes again. Closes the links to nodes that are no longer listed, which ends
   * the calls that wait for them.
   */
  public void refresh() {
    long number = refreshes.incrementAndGet();
    apply(number, index.nodes());
  }

  private synchronized void apply(long number, List<NodeInfo> infos) {
    if (closed || number < applied) {
      return;
    }
    applied = number;
    int before = staying().size();
    Set<Long> listed = infos.stream().map(NodeInfo::id).collect(Collectors.toSet());
    for (long id : ids()) {
      if (!listed.contains(id)) {
        requireNonNull(links.remove(id)).close();
      }
    }
    infos.forEach(
        info -> links.computeIfAbsent(info.id(), _ -> linkFactory.apply(info)).update(info));
    IntStream.rangeClosed(staying().size() + 1, before)
        .forEach(count -> fellBelowNs.put(count, System.nanoTime()));
  }

  /**
   * Returns whether the store had this many nodes a short while ago, so that one may be restarting.
   */
  boolean hadWithin(int count, Duration time) {
    Long fellNs = fellBelowNs.get(count);
    return fellNs != null && System.nanoTime() - fellNs < time.toNanos();
  }

  public Set<Long> ids() {
    return Set.copyOf(links.keySet());
  }

  public List<NodeLink> all() {
    return List.copyOf(links.values());
  }

  /** Returns the nodes that take new copies. */
  public List<NodeLink> staying() {
    return links.values().stream().filter(link -> !link.info().leaving()).toList();
  }

  /** Returns the link to a copy's node, or null if that has left the store. */
  @Nullable NodeLink linkTo(ReplicaRef copy) {
    if (!links.containsKey(copy.node())) {
      refresh();
    }
    return links.get(copy.node());
  }

  /** Returns the nodes that have a copy of a value and are not leaving. */
  public List<NodeInfo> stayingCopies(Entry entry) {
    return entry.copies().stream()
        .map(this::linkTo)
        .filter(Objects::nonNull)
        .map(NodeLink::info)
        .filter(info -> !info.leaving())
        .toList();
  }

  @Override
  public synchronized void close() {
    closed = true;
    links.values().forEach(NodeLink::close);
  }
}
