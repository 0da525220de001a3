package io.muster.store;

import io.muster.store.client.NodeLinks;
import io.muster.store.client.PeriodicTask;
import io.muster.store.client.ValueReader;
import io.muster.store.client.ValueWriter;
import io.muster.store.data.NodeLink;
import io.muster.store.index.HazelcastSession;
import io.muster.store.index.Index;
import io.muster.store.index.RetryDeadline;
import io.muster.store.node.StoreNode;
import io.muster.transport.Addresses;
import io.muster.transport.BindOptions;
import io.muster.transport.control.EventLoop;
import io.muster.transport.link.SharedMemory;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.net.InetAddress;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.OptionalLong;
import java.util.function.Function;
import java.util.stream.Stream;

/** All that ties one {@link TensorStore} and its views to a store, from its start to its end. */
final class StoreSession {
  static final String CLOSED = "The store is closed. Connect again.";

  private static final long DEFAULT_NODE_BYTES = 1 << 30;
  private static final Duration REFRESH = Duration.ofSeconds(1);

  final CloseGuard guard = new CloseGuard(CLOSED);
  final CallExecutor executor = new CallExecutor();
  final HazelcastSession hazelcast;
  final Index index;
  final NodeLinks nodes;
  final ValueReader reader;
  final ValueWriter writer;

  /** What has been started, to be closed in reverse. */
  private final Deque<Runnable> closers = new ArrayDeque<>();

  private final List<Runnable> joiners = new ArrayList<>();

  /** Starts a node, which joins the others that go with its address, or founds a store. */
  static StoreSession node(
      StoreOptions options, int port, Function<InetAddress, List<String>> others) {
    InetAddress address =
        options.bindAddress().map(Addresses::named).orElseGet(InetAddress::getLoopbackAddress);
    long bytes = options.memory().orElse(DEFAULT_NODE_BYTES);
    if (bytes == 0 || address.isAnyLocalAddress()) {
      throw new IllegalArgumentException(
          bytes == 0
              ? "A node must contribute some memory. Give it a size such as 1gb, or connect as a client."
              : "A node cannot listen on every address. Give the one by which the others reach it.");
    }
    options.secret().checkMayUse(address);
    HazelcastSession hazelcast = HazelcastSession.member(address, port, others.apply(address));
    return new StoreSession(
        hazelcast, options, new BindOptions(address, options.dataPorts()), bytes);
  }

  static StoreSession client(StoreOptions options) {
    long bytes = options.memory().orElse(0);
    BindOptions bind =
        new BindOptions(
            options.bindAddress().filter(_ -> bytes > 0).map(Addresses::named).orElse(null),
            options.dataPorts());
    return new StoreSession(HazelcastSession.client(options.addresses()), options, bind, bytes);
  }

  /** Takes over a member or a client, and contributes this many bytes, if any. */
  private StoreSession(
      HazelcastSession hazelcast, StoreOptions options, BindOptions bind, long poolBytes) {
    this.hazelcast = hazelcast;
    closers.push(hazelcast::close);
    try {
      index = new Index(hazelcast, options.timeout());
      EventLoop loop = new EventLoop(options.secret());
      closers.push(loop::close);
      long host = SharedMemory.hostId(SharedMemory.machineId(InetAddress.getLoopbackAddress()));
      nodes =
          new NodeLinks(
              index,
              info ->
                  new NodeLink(
                      info,
                      loop,
                      options.timeout(),
                      options.directMapping() && info.host() == host));
      closers.push(nodes::close);
      closers.push(index::close); // First, so that nothing that waits for it holds up the rest.
      reader = new ValueReader(index, nodes, options.timeout());
      writer = new ValueWriter(index, nodes, options.timeout());
      nodes.refresh();
      if (poolBytes == 0) {
        awaitAnyNode(options.timeout());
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

  /** The index answers a moment before the node that founds it has listed its pool. */
  private void awaitAnyNode(Duration timeout) {
    RetryDeadline deadline = new RetryDeadline(timeout);
    while (nodes.all().isEmpty()) {
      deadline.pauseOrThrow(
          "the store at "
              + hazelcast.addresses()
              + " has no node. See whether its node is still starting.",
          null);
      nodes.refresh();
    }
  }

  /** So that a wrong secret shows at once. A node that does not answer may just have died. */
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

  StoreStats stats() {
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

  private void closeAll() {
    boolean interrupted = Thread.interrupted();
    for (Runnable step : Stream.concat(closers.stream(), joiners.stream()).toList()) {
      try {
        step.run();
      } catch (RuntimeException e) {
        System.getLogger("io.muster").log(Level.WARNING, "A part of the store did not close.", e);
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
