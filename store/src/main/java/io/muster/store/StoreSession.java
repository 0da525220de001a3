package io.muster.store;

import io.muster.core.internal.Durations;
import io.muster.core.internal.Log;
import io.muster.core.internal.Nulls;
import io.muster.store.client.CallExecutor;
import io.muster.store.client.NewValue;
import io.muster.store.client.NoRoomException;
import io.muster.store.client.StoreClient;
import io.muster.store.client.ValueReader;
import io.muster.store.cluster.IndexServer;
import io.muster.store.data.NodeLink;
import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.index.IndexCounts;
import io.muster.store.index.Topic;
import io.muster.store.index.VersionId;
import io.muster.store.net.Concurrently;
import io.muster.store.net.DeferredInterrupt;
import io.muster.store.net.RetryDeadline;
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
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The connections, threads and optional node behind one {@link TensorStore} and its views. It
 * starts its parts in order and closes them in reverse, and every call runs under a guard that
 * keeps it open meanwhile.
 */
final class StoreSession {
  private static final long DEFAULT_NODE_BYTES = 1 << 30;

  final CallExecutor executor = new CallExecutor();

  private final CloseGuard guard = new CloseGuard(CallExecutor.CLOSED);
  private final StoreClient client;
  private final String addresses;

  /**
   * The number of the last version that this process has published under each name. Numbers go on
   * from there even if the store is restarted, so that readers do not wait for a number that has
   * passed.
   */
  private final Map<String, Long> published = new ConcurrentHashMap<>();

  /** Closes each part that has been started, the newest first. */
  private final Deque<Runnable> closers = new ArrayDeque<>();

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
    List<String> seeds = others.apply(address);
    return new StoreSession(
        options, address, bytes, (loop, host) -> new IndexServer(loop, address, port, host, seeds));
  }

  /** Connects a client, which also runs a node if the options give it memory to contribute. */
  static StoreSession client(StoreOptions options) {
    long bytes = options.memory().orElse(0);
    InetAddress address =
        bytes == 0 ? null : options.bindAddress().map(Addresses::named).orElse(null);
    return new StoreSession(options, address, bytes, null);
  }

  /**
   * Starts a client, with a pool if {@code poolBytes} is not zero.
   *
   * @param openIndexPort is given the event loop and the host's id; null if there is no such port
   */
  private StoreSession(
      StoreOptions options,
      @Nullable InetAddress address,
      long poolBytes,
      @Nullable BiFunction<EventLoop, Long, IndexServer> openIndexPort) {
    try {
      EventLoop loop = new EventLoop(options.secret());
      closers.push(loop::close);
      long host = HostIdentity.hostId(HostIdentity.machineId(InetAddress.getLoopbackAddress()));
      IndexServer server = openIndexPort == null ? null : openIndexPort.apply(loop, host);
      if (server != null) {
        closers.push(server::close);
        server.awaitStore(options.timeout());
      }
      List<String> seeds = server == null ? options.addresses() : List.of(server.address());
      addresses = String.join(", ", seeds);
      client =
          StoreClient.start(
              loop,
              seeds,
              options.timeout(),
              info -> options.directMapping() && info.host() == host,
              executor);
      closers.push(client::close);
      client.nodes().refresh();
      if (poolBytes == 0) {
        awaitAnyNode(options.timeout());
      } else {
        startNode(
            new StoreNode(
                client, loop, new BindOptions(address, options.dataPorts()), host, poolBytes),
            server);
      }
    } catch (RuntimeException e) {
      closeAll();
      throw e;
    }
  }

  private void startNode(StoreNode node, @Nullable IndexServer server) {
    // The node serves while it hands its values over, and its tasks end only when the client does.
    Runnable closeClient = closers.pop();
    closers.push(node::close);
    closers.push(closeClient);
    node.start(server);
    closers.push(node::leave);
    closers.push(client.index()::beginClosing);
    client.nodes().refresh();
  }

  /**
   * Waits until a node is listed. A new store's index answers a moment before its first node has
   * registered.
   */
  private void awaitAnyNode(Duration timeout) {
    RetryDeadline deadline = new RetryDeadline(timeout);
    while (client.nodes().all().isEmpty()) {
      deadline.pauseOrThrow(
          "the store at " + addresses + " has no node. See whether its node is still starting.",
          null);
      client.nodes().refresh();
    }
  }

  String addresses() {
    return addresses;
  }

  /** Runs a call, during which the session stays open. */
  <T extends @Nullable Object> T call(Function<StoreClient, T> call) {
    try {
      return guard.call(() -> call.apply(client));
    } catch (NoRoomException e) {
      throw new StoreFullException(String.valueOf(e.getMessage()));
    }
  }

  /** Takes a lease on each key's value, and decodes it. */
  <T> List<Optional<T>> read(List<String> keys, Duration lease, ValueReader.Decode<T> decode) {
    keys.forEach(KeyChecks::check);
    long leaseUs = Durations.toNanos(lease) / 1000;
    Index index = client.index();
    return call(
        _ ->
            client
                .reader()
                .read(
                    index.lookUp(keys, leaseUs), old -> index.lookUp(old.key(), leaseUs), decode));
  }

  List<@Nullable Entry> lookUp(List<String> keys, long leaseUs) {
    keys.forEach(KeyChecks::check);
    return call(_ -> client.index().lookUp(keys, leaseUs));
  }

  /** Returns the entries with a prefix, and fetches each page when it is reached. */
  Stream<Entry> list(String prefix) {
    return paged(
        after -> call(_ -> client.index().list(KeyChecks.checkPrefix(prefix), after)), Entry::key);
  }

  /** Returns the latest version of each name. */
  Stream<VersionId> versions() {
    return paged(after -> call(_ -> client.index().versionsAfter(after)), VersionId::name);
  }

  private static <T> Stream<T> paged(
      Function<String, List<T>> pageAfter, Function<T, String> keyOf) {
    return Stream.iterate(
            pageAfter.apply(""),
            page -> !page.isEmpty(),
            page ->
                page.size() < Index.PAGE ? List.of() : pageAfter.apply(keyOf.apply(page.getLast())))
        .flatMap(List::stream);
  }

  /** Waits outside the guard, so that closing the store ends the wait rather than waits for it. */
  <T> Optional<T> await(Topic topic, Duration timeout, Function<StoreClient, Optional<T>> check) {
    StoreOptions.require(
        !Nulls.refuse("timeout", timeout).isNegative(),
        "The timeout is negative. Give zero or more.");
    return client.waiters().await(topic, timeout, () -> call(check));
  }

  long publish(String name, long leastNumber, List<NewValue> tensors) {
    KeyChecks.check(name);
    StoreOptions.require(
        !tensors.isEmpty() && tensors.size() <= Entry.MAX_BATCH,
        "A version has 1 to %d tensors, not %d.".formatted(Entry.MAX_BATCH, tensors.size()));
    VersionId least =
        new VersionId(name, Math.max(leastNumber, published.getOrDefault(name, 0L) + 1));
    long number = call(_ -> client.writer().publish(least, tensors));
    published.merge(name, number, Math::max);
    return number;
  }

  StoreStats stats() {
    return call(
        _ -> {
          client.nodes().refresh();
          IndexCounts counts = client.index().counts();
          List<NodeLink> links = client.nodes().all();
          List<OptionalLong> used = Concurrently.map(links, StoreSession::usedBytesOf);
          int[] answering =
              IntStream.range(0, links.size()).filter(i -> used.get(i).isPresent()).toArray();
          return new StoreStats(
              answering.length,
              counts,
              used.stream().flatMapToLong(OptionalLong::stream).sum(),
              IntStream.of(answering).mapToLong(i -> links.get(i).info().capacity()).sum());
        });
  }

  private static OptionalLong usedBytesOf(NodeLink link) {
    try {
      return OptionalLong.of(link.usedBytes());
    } catch (IOException e) {
      return OptionalLong.empty();
    }
  }

  void close() {
    executor.close();
    if (guard.close()) {
      closeAll();
    }
  }

  /** Closes every part even if one throws, and even if this thread is interrupted. */
  private void closeAll() {
    for (Runnable step : closers) {
      try (var _ = DeferredInterrupt.begin()) {
        step.run();
      } catch (RuntimeException e) {
        Log.log(Level.WARNING, "A part of the store did not close.", e);
      }
    }
  }
}
