package io.muster.store.index;

import static java.util.Objects.requireNonNull;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.NavigableSet;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The part of the index that lists the nodes, and the values that have a copy on each. It keeps the
 * orders in which values are evicted and repaired, so that neither has to scan the others.
 *
 * <p>Every copy of a value in the table is on a listed node.
 */
final class CopyTable {
  /** The most values in a page of a listing. */
  static final int PAGE = 1024;

  private static final class Node {
    NodeInfo info;

    /** The values that have a copy here, by the stamp of that copy. */
    final Map<Long, IndexedValue> byStamp = new HashMap<>();

    /** The stamps of the copies that are neither pinned nor in {@link #leased}, by last use. */
    final NavigableMap<Long, Long> evictable = new TreeMap<>();

    /** The stamps of the copies that the node has yet to free, each with the end of its lease. */
    final Map<Long, Long> garbage = new LinkedHashMap<>();

    Node(NodeInfo info) {
      this.info = info;
    }
  }

  private final Map<Long, Node> nodes = new LinkedHashMap<>();

  /** The unpinned values that were leased when they last changed, by the end of their leases. */
  private final NavigableSet<IndexedValue> leased =
      new TreeSet<>(
          (a, b) ->
              a.leaseEndUs != b.leaseEndUs
                  ? Long.compare(a.leaseEndUs, b.leaseEndUs)
                  : Long.compare(a.id, b.id));

  /** The values that have too few copies on nodes that stay, by id. */
  private final NavigableMap<Long, IndexedValue> underReplicated = new TreeMap<>();

  List<NodeInfo> nodes() {
    return nodes.values().stream().map(node -> node.info).toList();
  }

  boolean isListed(long node) {
    return nodes.containsKey(node);
  }

  /** Returns whether a copy is on a node that is listed, and is not leaving. */
  boolean isOnStayingNode(ReplicaRef copy) {
    Node node = nodes.get(copy.node());
    return node != null && !node.info.leaving();
  }

  private Node nodeOf(ReplicaRef copy) {
    return requireNonNull(nodes.get(copy.node()));
  }

  void register(NodeInfo info) {
    nodes.putIfAbsent(info.id(), new Node(info));
  }

  void markLeaving(long id) {
    Node node = nodes.get(id);
    if (node != null) {
      node.info = node.info.asLeaving();
      node.byStamp.values().forEach(this::noteIfUnderReplicated);
    }
  }

  /** Removes a node and its copies. Returns the values that have no copy left. */
  List<IndexedValue> unregister(long id, long nowUs) {
    Node node = nodes.get(id);
    List<IndexedValue> lost = new ArrayList<>();
    for (IndexedValue value :
        node == null ? List.<IndexedValue>of() : List.copyOf(node.byStamp.values())) {
      List<ReplicaRef> left =
          value.entry.copies().stream().filter(copy -> copy.node() != id).toList();
      replaceEntry(value, value.entry.withCopies(left), nowUs);
      if (left.isEmpty()) {
        lost.add(value);
      }
    }
    nodes.remove(id);
    return lost;
  }

  /** Returns the value that has this copy, if the index refers to it. */
  @Nullable IndexedValue find(long node, long stamp) {
    Node holder = nodes.get(node);
    return holder == null ? null : holder.byStamp.get(stamp);
  }

  void add(IndexedValue value, long nowUs) {
    for (ReplicaRef copy : value.entry.copies()) {
      nodeOf(copy).byStamp.put(copy.stamp(), value);
    }
    noteIfUnderReplicated(value);
    enqueue(value, nowUs);
  }

  private void remove(IndexedValue value) {
    dequeue(value);
    underReplicated.remove(value.id);
    for (ReplicaRef copy : value.entry.copies()) {
      nodeOf(copy).byStamp.remove(copy.stamp());
    }
  }

  /** Removes a value, and makes garbage of its copies. */
  void discard(IndexedValue value) {
    remove(value);
    for (ReplicaRef copy : value.entry.copies()) {
      addGarbage(copy.node(), copy.stamp(), value.leaseEndUs);
    }
  }

  void replaceEntry(IndexedValue value, Entry entry, long nowUs) {
    remove(value);
    value.entry = entry;
    add(value, nowUs);
  }

  void noteUse(IndexedValue value, long use, long leaseEndUs, long nowUs) {
    dequeue(value);
    value.lastUse = use;
    value.leaseEndUs = leaseEndUs;
    enqueue(value, nowUs);
  }

  private void enqueue(IndexedValue value, long nowUs) {
    if (value.entry.pinned()) {
      return;
    }
    if (value.leaseEndUs > nowUs) {
      leased.add(value);
      return;
    }
    for (ReplicaRef copy : value.entry.copies()) {
      nodeOf(copy).evictable.put(value.lastUse, copy.stamp());
    }
  }

  private void dequeue(IndexedValue value) {
    if (!leased.remove(value)) {
      for (ReplicaRef copy : value.entry.copies()) {
        nodeOf(copy).evictable.remove(value.lastUse);
      }
    }
  }

  /** Returns the evictable copies on a node that were last used after the cursor. */
  EvictionPage evictable(long id, long cursor, int limit, boolean hasOldVersions, long nowUs) {
    while (!leased.isEmpty() && leased.first().leaseEndUs <= nowUs) {
      enqueue(leased.removeFirst(), nowUs);
    }
    List<Long> stamps = new ArrayList<>();
    long last = cursor;
    Node node = nodes.get(id);
    for (Map.Entry<Long, Long> next;
        node != null
            && stamps.size() < limit
            && (next = node.evictable.higherEntry(last)) != null; ) {
      last = next.getKey();
      stamps.add(next.getValue());
    }
    return new EvictionPage(stamps, last, hasOldVersions);
  }

  /** Returns how many more copies a value needs. Those on a leaving node do not count. */
  int missingCopies(Entry entry) {
    int missing = entry.replicas();
    for (ReplicaRef copy : entry.copies()) {
      missing -= isOnStayingNode(copy) ? 1 : 0;
    }
    return missing;
  }

  private void noteIfUnderReplicated(IndexedValue value) {
    if (missingCopies(value.entry) > 0) {
      underReplicated.put(value.id, value);
    }
  }

  /**
   * Returns the values with too few copies that follow the cursor. A leaving node hands its own
   * copies over, so it gets those values, and any other caller gets the rest.
   */
  RepairPage underReplicated(long caller, long cursor) {
    Node node = nodes.get(caller);
    Predicate<List<ReplicaRef>> isCallers =
        node != null && node.info.leaving()
            ? copies -> copies.stream().anyMatch(copy -> copy.node() == caller)
            : copies -> copies.stream().allMatch(this::isOnStayingNode);
    List<Entry> page = new ArrayList<>();
    long last = cursor;
    for (Map.Entry<Long, IndexedValue> next;
        page.size() < PAGE && (next = underReplicated.higherEntry(last)) != null; ) {
      last = next.getKey();
      if (isCallers.test(next.getValue().entry.copies())) {
        page.add(next.getValue().entry);
      }
    }
    return new RepairPage(page, last);
  }

  void addGarbage(long node, long stamp, long leaseEndUs) {
    requireNonNull(nodes.get(node)).garbage.put(stamp, leaseEndUs);
  }

  void forgetGarbage(long id, List<Long> stamps) {
    Node node = nodes.get(id);
    if (node != null) {
      stamps.forEach(node.garbage::remove);
    }
  }

  /** Returns a node's garbage, the oldest first. */
  Stream<Garbage> garbage(long id, long nowUs) {
    Node node = nodes.get(id);
    return node == null
        ? Stream.empty()
        : node.garbage.entrySet().stream()
            .map(each -> new Garbage(each.getKey(), each.getValue() - nowUs));
  }
}
