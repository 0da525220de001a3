package io.muster.store;

import io.muster.store.client.NoRoomException;
import io.muster.store.client.NodeLinks;
import io.muster.store.client.PeriodicTask;
import io.muster.store.client.ValueReader;
import io.muster.store.client.ValueWriter;
import io.muster.store.client.ValueWriter.WriteOptions;
import io.muster.store.data.NodeLink;
import io.muster.store.data.Payload;
import io.muster.store.index.DeferredInterrupt;
import io.muster.store.index.Entry;
import io.muster.store.index.HazelcastSession;
import io.muster.store.index.Index;
import io.muster.store.index.RetryDeadline;
import io.muster.store.node.StoreNode;
import io.muster.transport.Addresses;
import io.muster.transport.BindOptions;
import io.muster.transport.control.EventLoop;
import io.muster.transport.host.HostIdentity;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.net.InetAddress;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The operations on single keys, and the connections, threads and optional node behind them. One
 * {@link TensorStore} and its views share a session. It starts its parts in order and closes them
 * in reverse, and every operation runs under a guard that keeps it open meanwhile.
 */
final class StoreSession {
  /** The message of every call that comes after {@link #close}. */
  static final String CLOSED = "The store is closed. Connect again.";

  private static final long DEFAULT_NODE_BYTES = 1 << 30;

  /** How often the list of nodes is read again from the index. */
  private static final Duration REFRESH = Duration.ofSeconds(1);

  final CallExecutor executor = new CallExecutor();
  private final CloseGuard guard = new CloseGuard(CLOSED);
  private final HazelcastSession hazelcast;
  private final Index index;
  private final NodeLinks nodes;
  private final ValueReader reader;
  private final ValueWriter writer;

  /** Closes each part that has been started, the newest first. */
  private final Deque<Runnable> closers = new ArrayDeque<>();

  /**
   * Waits for each background thread. These run after all {@link #closers}, which unblock the
   * threads.
   */
  private final List<Runnable> joiners = new ArrayList<>();

  /**
   * Starts a node. It joins the store of any other node that answers, or else founds a store.
   *
   * @param others gives the addresses of the other nodes, for the address that this one listens on
   */
  static StoreSession node(
      StoreOptions options, int port, Function<InetAddress, List<String>> others) {
    InetAddress address =
        options.bindAddress().map(Addresses::named).orElseGet(InetAddress::getLoopbackAddress);
    long bytes = options.memory().orElse(DEFAULT_NODE_BYTES);
    StoreOptions.require(
        bytes > 0,
        "A node must contribute some memory. Give it a size such as 1gb, or connect as a client.");
    StoreOptions.require(
        !address.isAnyLocalAddress(),
        "A node cannot listen on every address. Give the one by which the others reach it.");
    options.secret().checkMayUse(address);
    HazelcastSession hazelcast = HazelcastSession.member(address, port, others.apply(address));
    return new StoreSession(
        hazelcast, options, new BindOptions(address, options.dataPorts()), bytes);
  }

  /** Connects a client, which also runs a node if the options give it memory to contribute. */
  static StoreSession client(StoreOptions options) {
    long bytes = options.memory().orElse(0);
    InetAddress address =
        bytes == 0 ? null : options.bindAddress().map(Addresses::named).orElse(null);
    BindOptions bind = new BindOptions(address, options.dataPorts());
    return new StoreSession(HazelcastSession.client(options.addresses()), options, bind, bytes);
  }

  /**
   * Takes ownership of a Hazelcast member or client, and starts a node if {@code poolBytes} is not
   * zero.
   */
  private StoreSession(
      HazelcastSession hazelcast, StoreOptions options, BindOptions bind, long poolBytes) {
    this.hazelcast = hazelcast;
    closers.push(hazelcast::close);
    try {
      index = new Index(hazelcast, options.timeout());
      EventLoop loop = new EventLoop(options.secret());
      closers.push(loop::close);
      long host = HostIdentity.hostId(HostIdentity.machineId(InetAddress.getLoopbackAddress()));
      Duration timeout = options.timeout();
      boolean mayMap = options.directMapping();
      nodes =
          new NodeLinks(
              index, info -> new NodeLink(info, loop, timeout, mayMap && info.host() == host));
      closers.push(nodes::close);
      // The index closes before the links, so that calls which are retrying on it end at once.
      closers.push(index::close);
      reader = new ValueReader(index, nodes, timeout);
      writer = new ValueWriter(index, nodes, timeout);
      nodes.refresh();
      if (poolBytes == 0) {
        awaitAnyNode(timeout);
      }
      probeAnyNode();
      if (poolBytes > 0) {
        StoreNode node = new StoreNode(hazelcast, nodes, index, loop, bind, host, poolBytes);
        closers.push(node::close);
        joiners.add(node::awaitClosed);
        node.register();
        nodes.refresh();
      }
      PeriodicTask refresher = new PeriodicTask("nodes", REFRESH, nodes::refresh);
      closers.push(refresher::stop);
      joiners.add(refresher::close);
    } catch (RuntimeException e) {
      closeAll();
      throw e;
    }
  }

  /**
   * Waits until a node is listed. A new store's index answers a moment before its first node has
   * registered.
   */
  private void awaitAnyNode(Duration timeout) {
    RetryDeadline deadline = new RetryDeadline(timeout);
    while (nodes.all().isEmpty()) {
      deadline.pauseOrThrow(
          "the store at " + addresses() + " has no node. See whether its node is still starting.",
          null);
      nodes.refresh();
    }
  }

  /**
   * Connects to one node, so that a wrong secret is reported at once. It is no error if none
   * answers: a listed node may have just died.
   */
  private void probeAnyNode() {
    var _ = nodes.all().stream().anyMatch(link -> usedBytesOf(link).isPresent());
  }

  private static OptionalLong usedBytesOf(NodeLink link) {
    try {
      return OptionalLong.of(link.hello());
    } catch (IOException e) {
      return OptionalLong.empty();
    }
  }

  String addresses() {
    return hazelcast.addresses();
  }

  <T> Optional<T> read(String key, Duration lease, BiFunction<Entry, Payload, T> decode) {
    return guard.call(() -> reader.read(KeyChecks.check(key), lease, decode));
  }

  boolean put(String key, Entry.Kind kind, Payload value, WriteOptions options, boolean replace) {
    try {
      return guard.call(() -> writer.put(KeyChecks.check(key), kind, value, options, replace));
    } catch (NoRoomException e) {
      throw new StoreFullException(String.valueOf(e.getMessage()));
    }
  }

  /** Removes a value. A leased value is removed only by force. */
  Removal remove(String key, boolean force) {
    Index.Change change = guard.call(() -> writer.remove(key, force));
    if (change.before() == null) {
      return Removal.ABSENT;
    }
    return change.after() == null ? Removal.REMOVED : Removal.LEASED;
  }

  boolean pin(String key, boolean pinned) {
    return guard.call(() -> writer.pin(KeyChecks.check(key), pinned));
  }

  int copies(String key) {
    return guard.call(() -> nodes.copiesOf(index.get(KeyChecks.check(key))));
  }

  OptionalLong size(String key) {
    return guard.call(() -> sizeOf(index.get(KeyChecks.check(key))));
  }

  List<OptionalLong> sizes(List<String> keys) {
    keys.forEach(KeyChecks::check);
    return guard.call(() -> keys.stream().map(index.getAll(keys)::get).map(this::sizeOf).toList());
  }

  private OptionalLong sizeOf(@Nullable Entry entry) {
    return entry != null && nodes.copiesOf(entry) > 0
        ? OptionalLong.of(entry.size())
        : OptionalLong.empty();
  }

  List<String> keys() {
    return guard.call(index::keys);
  }

  StoreStats stats() {
    return guard.call(this::probeAllNodes);
  }

  private StoreStats probeAllNodes() {
    nodes.refresh();
    int count = 0;
    long usedBytes = 0;
    long capacity = 0;
    for (NodeLink link : nodes.all()) {
      OptionalLong used = usedBytesOf(link);
      if (used.isPresent()) {
        count++;
        usedBytes += used.getAsLong();
        capacity += link.info().capacity();
      }
    }
    return new StoreStats(count, index.size(), usedBytes, capacity);
  }

  void close() {
    executor.close();
    if (guard.close()) {
      closeAll();
    }
  }

  /** Closes every part even if one throws, and even if this thread is interrupted. */
  private void closeAll() {
    for (Runnable step : Stream.concat(closers.stream(), joiners.stream()).toList()) {
      try (var _ = DeferredInterrupt.begin()) {
        step.run();
      } catch (RuntimeException e) {
        System.getLogger("io.muster").log(Level.WARNING, "A part of the store did not close.", e);
      }
    }
  }
}
