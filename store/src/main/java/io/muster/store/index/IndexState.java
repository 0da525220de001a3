package io.muster.store.index;

import static java.util.Objects.requireNonNull;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.ArrayList;
import java.util.List;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The index as a state machine. Two copies that are given the same commands with the same times
 * stay equal. Not thread-safe.
 */
public final class IndexState {
  /** The lease of a look-up that does not even count as a use. */
  static final long NO_USE = -1;

  /** How a command changed the state, in the order of importance. */
  public enum Change {
    NONE,
    /** Nobody relies on the change, as on the order of eviction, so it may be replicated later. */
    DEFERRABLE,
    /** Every member must have the change before the command is answered. */
    DURABLE
  }

  /**
   * The first byte of an answer is false if the command's ticket was closed, and true otherwise.
   */
  @SuppressWarnings("ArrayRecordComponent")
  public record Applied(byte[] answer, Change change) {}

  /** The kinds of record in a snapshot. The ordinal is the code on the wire. */
  private enum RecordType {
    COUNTERS,
    NODE,
    GARBAGE,
    VALUE,
    LAST_NUMBER,
    VERSION,
    TENSOR,
    SESSION,
    CLOSED_TICKET
  }

  private final NavigableMap<String, IndexedValue> byKey = new TreeMap<>();
  private final CopyTable copies = new CopyTable();
  private final VersionTable versions = new VersionTable(copies);
  private final SessionTable sessions = new SessionTable(versions);

  /** Hears of each key that gets a value, and each name that gets a version. */
  private final Consumer<Topic> listener;

  /** The last number that was given to a value or to a use of one. */
  private long lastUse;

  /** The id of the last session. Ids count up from the store's, so that no two stores share one. */
  private long lastSession;

  private long store;
  private long evicted;
  private long lost;

  /** The time of the current command, by a clock that only the index uses. */
  private long nowUs;

  /** What the current command has changed so far. */
  private Change change = Change.NONE;

  /** The version that the current command holds. */
  private @Nullable VersionId held;

  /** Whether the current command must change nothing. */
  private boolean readOnly;

  /**
   * Creates an empty index.
   *
   * @param lost the values that were lost with the store that this one succeeds
   */
  public IndexState(long store, long lost, Consumer<Topic> listener) {
    this.store = store;
    lastSession = store;
    this.lost = lost;
    this.listener = listener;
  }

  public Applied apply(IndexCommand command, long timeUs) {
    nowUs = timeUs;
    change = Change.NONE;
    held = null;
    for (Ticket ticket : command.cancelled()) {
      sessions.cancel(ticket);
      note(Change.DURABLE);
    }
    Ticket ticket = command.ticket();
    if (ticket != null && !sessions.isOpen(ticket)) {
      byte[] earlier = sessions.answerTo(ticket);
      return new Applied(
          earlier.length > 0 ? earlier : new Encoder().putBoolean(false).toByteArray(), change);
    }
    byte[] answer = run(command);
    if (ticket != null) {
      sessions.close(new SessionTable.Closed(ticket, answer, held));
      note(Change.DURABLE);
    }
    return new Applied(answer, change);
  }

  /** Answers a command that only reads, and notes neither uses nor leases. */
  public byte[] read(IndexCommand command) {
    assert command.type().access == CommandType.Access.READ : command.type();
    readOnly = true;
    try {
      return run(command);
    } finally {
      readOnly = false;
    }
  }

  private byte[] run(IndexCommand command) {
    return new Encoder().putBoolean(true).append(command.action().apply(this)).toByteArray();
  }

  private void note(Change kind) {
    change = kind.compareTo(change) > 0 ? kind : change;
  }

  /** Returns whether any value has ever been stored. */
  public boolean isWritten() {
    return lastUse > 0;
  }

  /** Returns what the count of lost values would be if everything were lost now. */
  public long lostWithAll() {
    return lost
        + byKey.size()
        + versions.all().stream().mapToLong(each -> each.tensors.size()).sum();
  }

  // Sessions

  public Set<Long> sessions() {
    return sessions.ids();
  }

  long openSession() {
    note(Change.DURABLE);
    sessions.open(++lastSession);
    return lastSession;
  }

  void endSession(long session) {
    note(Change.DURABLE);
    sessions.end(session);
  }

  // Keys

  /**
   * Returns a key's entry, and takes a lease on it. A renewed lease runs a tenth longer than was
   * asked, so that most reads of a hot key change nothing.
   */
  @Nullable Entry lookUp(String key, long leaseUs) {
    IndexedValue value = byKey.get(key);
    if (value == null || leaseUs == NO_USE || readOnly) {
      return value == null ? null : value.entry;
    }
    long leftUs = value.leaseEndUs - nowUs;
    if (leaseUs > 0 && leftUs < leaseUs) {
      copies.noteUse(value, ++lastUse, nowUs + leaseUs + (leftUs > 0 ? leaseUs / 10 : 0), nowUs);
      note(Change.DURABLE);
    } else if (leaseUs == 0 || leftUs > leaseUs + leaseUs / 10) {
      copies.noteUse(value, ++lastUse, value.leaseEndUs, nowUs);
      note(Change.DEFERRABLE);
    }
    return value.entry;
  }

  /** Returns a page of the entries whose keys have a prefix and follow a key. */
  List<Entry> list(String prefix, String after) {
    boolean first = after.compareTo(prefix) < 0;
    List<Entry> page = new ArrayList<>();
    for (IndexedValue value : byKey.tailMap(first ? prefix : after, first).values()) {
      if (page.size() == CopyTable.PAGE || !value.entry.key().startsWith(prefix)) {
        break;
      }
      page.add(value.entry);
    }
    return page;
  }

  IndexCounts counts() {
    return new IndexCounts(store, byKey.size(), evicted, lost);
  }

  /** Returns whether each value was stored, or nothing at all if a node has left meanwhile. */
  List<Boolean> put(List<Entry> entries, boolean replace) {
    List<Boolean> stored = new ArrayList<>();
    if (areOnStayingNodes(entries)) {
      entries.forEach(entry -> stored.add(put(entry, replace)));
    }
    return stored;
  }

  private boolean areOnStayingNodes(List<Entry> entries) {
    for (Entry entry : entries) {
      for (ReplicaRef copy : entry.copies()) {
        if (!copies.isOnStayingNode(copy)) {
          return false;
        }
      }
    }
    return true;
  }

  /** A new value takes over the pin and the lease of the one that it replaces. */
  private boolean put(Entry entry, boolean replace) {
    if (!replace && byKey.containsKey(entry.key())) {
      return false;
    }
    IndexedValue value = new IndexedValue(++lastUse, entry);
    IndexedValue old = byKey.put(entry.key(), value);
    if (old != null) {
      copies.discard(old);
      value.entry = old.entry.pinned() ? entry.withPin(true) : entry;
      value.leaseEndUs = old.leaseEndUs;
    }
    copies.add(value, nowUs);
    listener.accept(new Topic(false, entry.key()));
    return true;
  }

  RemoveResult remove(String key, boolean force) {
    IndexedValue value = byKey.get(key);
    if (value == null) {
      return RemoveResult.ABSENT;
    }
    if (!force && value.leaseEndUs > nowUs) {
      return RemoveResult.LEASED;
    }
    discard(value);
    return RemoveResult.REMOVED;
  }

  /** Removes a value. If that is a tensor of a version, the whole version goes. */
  private void discard(IndexedValue value) {
    note(Change.DURABLE);
    if (value.version != null) {
      versions.discard(value.version);
    } else {
      byKey.remove(value.entry.key());
      copies.discard(value);
    }
  }

  boolean pin(String key, boolean pinned) {
    IndexedValue value = byKey.get(key);
    if (value != null) {
      copies.replaceEntry(value, value.entry.withPin(pinned), nowUs);
    }
    return value != null;
  }

  // Versions

  /** Returns the new version's number, or zero if a node has left meanwhile. */
  long publish(VersionId least, List<Entry> tensors) {
    if (tensors.isEmpty() || !areOnStayingNodes(tensors)) {
      return 0;
    }
    VersionTable.Version version =
        versions.publish(
            least.name(), least.number(), tensors.getFirst().copies().getFirst().stamp());
    for (Entry tensor : tensors) {
      versions.addTensor(version, new IndexedValue(++lastUse, tensor.withPin(true)), nowUs);
    }
    listener.accept(new Topic(true, least.name()));
    return version.id.number();
  }

  boolean unpublish(String name) {
    return versions.unpublish(name);
  }

  /** Returns the number of a name's latest version, or zero if it has none. */
  long latestNumber(String name) {
    VersionTable.Version latest = versions.latest(name);
    return latest == null ? 0 : latest.id.number();
  }

  /** Has the current command's ticket hold the latest version, and returns its number. */
  long holdLatest(String name) {
    long number = latestNumber(name);
    held = number == 0 ? null : new VersionId(name, number);
    return number;
  }

  VersionContents contentsOf(VersionId id) {
    VersionTable.Version version = versions.find(id);
    return version == null
        ? VersionContents.GONE
        : new VersionContents(
            version.identity, version.tensors.stream().map(each -> each.entry).toList());
  }

  List<VersionId> versionsAfter(String name) {
    return versions.latestAfter(name);
  }

  // Nodes

  public List<NodeInfo> nodes() {
    return copies.nodes();
  }

  void register(NodeInfo info) {
    copies.register(info);
  }

  void markLeaving(long node) {
    note(Change.DURABLE);
    copies.markLeaving(node);
  }

  void unregister(long node) {
    note(Change.DURABLE);
    List<IndexedValue> withoutCopy = copies.unregister(node, nowUs);
    lost += withoutCopy.size();
    withoutCopy.forEach(this::discard);
  }

  BlockReport.Answer reconcile(BlockReport report) {
    long node = report.node();
    copies.forgetGarbage(node, report.collected());
    note(report.collected().isEmpty() ? Change.NONE : Change.DEFERRABLE);
    List<Long> closed = new ArrayList<>();
    List<Long> unused = new ArrayList<>();
    for (int i = 0; i < report.reserved().size(); i++) {
      BlockReport.Reserved reserved = report.reserved().get(i);
      if (!sessions.isOpen(reserved.ticket())) {
        closed.add((long) i);
        reserved.stamps().stream()
            .filter(stamp -> copies.find(node, stamp) == null)
            .forEach(unused::add);
      }
    }
    List<Garbage> garbage = copies.garbage(node, nowUs).limit(Entry.MAX_BATCH).toList();
    return new BlockReport.Answer(copies.isListed(node), garbage, closed, unused);
  }

  EvictionPage evictable(long node, long cursor, int limit) {
    return copies.evictable(node, cursor, limit, versions.hasOldVersions(), nowUs);
  }

  /**
   * Evicts the values of these copies, with their copies on other nodes. Evicts none, and returns
   * false, if any has been pinned or leased since it was listed.
   */
  boolean evict(long node, List<Long> stamps) {
    List<IndexedValue> victims =
        stamps.stream()
            .distinct()
            .map(stamp -> copies.find(node, stamp))
            .filter(Objects::nonNull)
            .toList();
    if (victims.stream().anyMatch(value -> value.entry.pinned() || value.leaseEndUs > nowUs)) {
      return false;
    }
    evicted += victims.size();
    victims.forEach(this::discard);
    return true;
  }

  RepairPage underReplicated(long caller, long cursor) {
    return copies.underReplicated(caller, cursor);
  }

  /**
   * Takes a list of one value's copies, old and new, and adds those that it still lacks. The old
   * ones say which value is meant, so a value that has replaced it gets none. Returns false if a
   * new copy is on a node that has begun to leave.
   */
  boolean addCopies(List<ReplicaRef> list) {
    IndexedValue value =
        list.stream()
            .map(copy -> copies.find(copy.node(), copy.stamp()))
            .filter(Objects::nonNull)
            .findFirst()
            .orElse(null);
    for (ReplicaRef copy : list) {
      if (value != null
          && copies.missingCopies(value.entry) > 0
          && copies.isOnStayingNode(copy)
          && value.entry.copies().stream().noneMatch(other -> other.node() == copy.node())) {
        List<ReplicaRef> all =
            Stream.concat(value.entry.copies().stream(), Stream.of(copy)).toList();
        copies.replaceEntry(value, value.entry.withCopies(all), nowUs);
      }
    }
    return value == null
        || list.stream()
            .allMatch(copy -> copies.isOnStayingNode(copy) || value.entry.copies().contains(copy));
  }

  // Snapshots

  /** Writes the whole state as short records, from which {@link #restore} makes an equal one. */
  public void snapshot(Consumer<Encoder> records) {
    records.accept(
        Encoder.of(RecordType.COUNTERS)
            .putLong(store)
            .putLong(lastUse)
            .putLong(lastSession)
            .putLong(evicted)
            .putLong(lost)
            .putLong(nowUs));
    for (NodeInfo node : copies.nodes()) {
      records.accept(encode(Encoder.of(RecordType.NODE), node::encode));
      copies
          .garbage(node.id(), 0)
          .forEach(
              each ->
                  records.accept(
                      encode(Encoder.of(RecordType.GARBAGE).putLong(node.id()), each::encode)));
    }
    byKey
        .values()
        .forEach(value -> records.accept(encode(Encoder.of(RecordType.VALUE), value::encode)));
    versions
        .lastNumbers()
        .forEach(
            (name, number) ->
                records.accept(
                    encode(
                        Encoder.of(RecordType.LAST_NUMBER), new VersionId(name, number)::encode)));
    for (VersionTable.Version version : versions.all()) {
      records.accept(
          encode(Encoder.of(RecordType.VERSION), version.id::encode)
              .putLong(version.identity)
              .putBoolean(versions.isLatest(version)));
      for (IndexedValue tensor : version.tensors) {
        records.accept(
            encode(encode(Encoder.of(RecordType.TENSOR), version.id::encode), tensor::encode));
      }
    }
    sessions.ids().forEach(id -> records.accept(Encoder.of(RecordType.SESSION).putLong(id)));
    sessions
        .allClosed()
        .forEach(
            each -> records.accept(encode(Encoder.of(RecordType.CLOSED_TICKET), each::encode)));
  }

  private static Encoder encode(Encoder out, Consumer<Encoder> rest) {
    rest.accept(out);
    return out;
  }

  /** Adds the next record of a snapshot to a state that has had nothing else. */
  public void restore(Decoder in) {
    switch (in.getEnum(RecordType.class)) {
      case COUNTERS -> {
        store = in.getLong();
        lastUse = in.getLong();
        lastSession = in.getLong();
        evicted = in.getLong();
        lost = in.getLong();
        nowUs = in.getLong();
      }
      case NODE -> copies.register(NodeInfo.decode(in));
      case GARBAGE -> copies.addGarbage(in.getLong(), in.getLong(), in.getLong());
      case VALUE -> {
        IndexedValue value = IndexedValue.decode(in);
        byKey.put(value.entry.key(), value);
        copies.add(value, nowUs);
      }
      case LAST_NUMBER -> versions.lastNumbers().put(Entry.decodeKey(in), in.getLong());
      case VERSION -> versions.add(VersionId.decode(in), in.getLong(), in.getBoolean());
      case TENSOR ->
          versions.addTensor(
              requireNonNull(versions.find(VersionId.decode(in))), IndexedValue.decode(in), nowUs);
      case SESSION -> sessions.open(in.getLong());
      case CLOSED_TICKET -> sessions.close(SessionTable.Closed.decode(in));
    }
  }
}
