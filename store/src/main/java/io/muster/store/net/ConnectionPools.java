package io.muster.store.net;

import io.muster.transport.control.EventLoop;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Map;

/** A {@link ConnectionPool} for each address that is asked for. Thread-safe. */
public final class ConnectionPools implements AutoCloseable {
  private final EventLoop loop;
  private final Map<InetSocketAddress, ConnectionPool> pools = new HashMap<>();
  private boolean closed;

  public ConnectionPools(EventLoop loop) {
    this.loop = loop;
  }

  public synchronized ConnectionPool to(InetSocketAddress address) {
    if (closed) {
      throw new IllegalStateException("The store is closed.");
    }
    return pools.computeIfAbsent(address, _ -> new ConnectionPool(loop, address));
  }

  @Override
  public synchronized void close() {
    closed = true;
    pools.values().forEach(ConnectionPool::close);
  }
}
