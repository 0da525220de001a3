package io.muster.store.client;

import io.muster.store.data.NodeLink;
import io.muster.store.index.Index;
import io.muster.store.index.NodeInfo;
import io.muster.transport.control.EventLoop;
import java.time.Duration;
import java.util.List;
import java.util.function.Predicate;

/**
 * The parts with which a process uses a store: its client of the index, and its links to the nodes.
 */
public record StoreClient(
    Index index, NodeLinks nodes, ValueReader reader, ValueWriter writer, Waiters waiters)
    implements AutoCloseable {

  /**
   * Starts a client of the store at these addresses.
   *
   * @param mayMap whether a node's pool may be mapped into this process
   */
  public static StoreClient start(
      EventLoop loop,
      List<String> addresses,
      Duration timeout,
      Predicate<NodeInfo> mayMap,
      CallExecutor executor) {
    Index index = new Index(loop, addresses, timeout);
    NodeLinks nodes =
        new NodeLinks(index, info -> new NodeLink(info, loop, timeout, mayMap.test(info)));
    return new StoreClient(
        index,
        nodes,
        new ValueReader(nodes, executor, timeout),
        new ValueWriter(index, nodes, executor, timeout),
        new Waiters(index, nodes));
  }

  /** Ends all calls that are under way. */
  @Override
  public void close() {
    waiters.stop();
    index.close();
    nodes.close();
    waiters.join();
  }
}
