package io.muster.store;

import io.muster.store.client.Nodes;
import io.muster.store.client.PeriodicTask;
import io.muster.store.client.Reader;
import io.muster.store.client.Writer;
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
final class Attachment {
  static final String CLOSED = "The store is closed. Connect again.";

  private static final long DEFAULT_NODE_BYTES = 1 << 30;
  private static final Duration REFRESH = Duration.ofSeconds(1);

  final Gate gate = new Gate(CLOSED);
  final Workers workers = new Workers();
  final HazelcastSession grid;
  final Index index;
  final Nodes nodes;
  final Reader reader;
  final Writer writer;

  /** What has been started, to be closed in reverse. */
  private final Deque<Runnable> closers = new ArrayDeque<>();

  private final List<Runnable> joiners = new ArrayList<>();

  /** Starts a node, which joins the others that go with its address, or founds a store. */
  static Attachment node(
      StoreOptions options, int port, Function<InetAddress, List<String>> others) {
    InetAddress address =
        options.bindAddress().map(Addresses::named).orElseGet(InetAddress::getLoopbackAddress);
    long bytes = options.memory().orElse(DEFAULT_NODE_BYTES);
    if (bytes == 0 || address.isAnyLocalAddress()) {
      throw new IllegalArgumentException(
          bytes == 0
              ? "A node must lend some memory. Give it a size such as 1gb, or connect as a client."
              : "A node cannot listen on every address. Give the one by which the others reach it.");
    }
    options.secret().checkMayUse(address);
    HazelcastSession grid = HazelcastSession.member(address, port, others.apply(address));
    return new Attachment(grid, options, new BindOptions(address, options.dataPorts()), bytes);
  }

  static Attachment client(StoreOptions options) {
    long bytes = options.memory().orElse(0);
    BindOptions binding =
        new BindOptions(
            options.bindAddress().filter(_ -> bytes > 0).map(Addresses::named).orElse(null),
            options.dataPorts());
    return new Attachment(HazelcastSession.client(options.addresses()), options, binding, bytes);
  }

  /** Takes over a member or a client, and lends this many bytes, if any. */
  private Attachment(
      HazelcastSession grid, StoreOptions options, BindOptions binding, long lentBytes) {
    this.grid = grid;
    closers.push(grid::close);
    try {
      index = new Index(grid, options.timeout());
      EventLoop loop = new EventLoop(options.secret());
      closers.push(loop::close);
      long host = SharedMemory.hostId(SharedMemory.machineId(InetAddress.getLoopbackAddress()));
      nodes =
          new Nodes(
              index,
              card ->
                  new NodeLink(
                      card,
                      loop,
                      options.timeout(),
                      options.directMapping() && card.host() == host));
      closers.push(nodes::close);
      closers.push(index::close); // First, so that nothing that waits for it holds up the rest.
      reader = new Reader(index, nodes, options.timeout());
      writer = new Writer(index, nodes, options.timeout());
      nodes.refresh();
      if (lentBytes == 0) {
        awaitAnyNode(options.timeout());
      }
      greetAnyNode();
      if (lentBytes > 0) {
        StoreNode lender = new StoreNode(grid, nodes, index, loop, binding, host, lentBytes);
        closers.push(lender::close);
        joiners.add(lender::awaitClosed);
        lender.register();
        nodes.refresh();
      }
      PeriodicTask refresher = new PeriodicTask("nodes", REFRESH, nodes::refresh);
      closers.push(refresher::stop);
      joiners.add(refresher::close);
    } catch (RuntimeException e) {
      unwind();
      throw e;
    }
  }

  /** The index answers a moment before the node that founds it has listed its pool. */
  private void awaitAnyNode(Duration timeout) {
    RetryDeadline patience = new RetryDeadline(timeout);
    while (nodes.all().isEmpty()) {
      patience.endure(
          "the store at "
              + grid.addresses()
              + " has no node. See whether its node is still starting.",
          null);
      nodes.refresh();
    }
  }

  /** So that a wrong secret shows at once. A node that does not answer may just have died. */
  private void greetAnyNode() {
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
        capacity += link.card().capacity();
      }
    }
    return new StoreStats(count, index.size(), usedBytes, capacity);
  }

  void close() {
    workers.close();
    if (gate.shut()) {
      unwind();
    }
  }

  private void unwind() {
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
