package io.muster.store.node;

import io.muster.core.internal.Threads;
import io.muster.store.data.DataConnection;
import io.muster.transport.PortRange;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** A node's data port. Each authenticated connection is served by a thread of its own. */
final class DataServer implements Connection.Listener, AutoCloseable {
  private final Function<DataConnection, Runnable> handlers;
  private final Map<DataConnection, Thread> open = new ConcurrentHashMap<>();
  private final EventLoop.Server server;
  private boolean closed;

  DataServer(
      EventLoop loop,
      InetAddress address,
      PortRange ports,
      Function<DataConnection, Runnable> handlers)
      throws IOException {
    this.handlers = handlers;
    server = loop.listen(address, ports, this);
  }

  InetSocketAddress address() {
    return server.address();
  }

  @Override
  public void onProven(Connection connection) {
    connection.detach((socket, _) -> serve(socket));
  }

  private synchronized void serve(SocketChannel socket) {
    try {
      if (closed) {
        throw new IOException("the node is closed");
      }
      DataConnection data = new DataConnection(socket, Duration.ZERO);
      Thread thread = Threads.daemon("store-data", () -> handle(data));
      open.put(data, thread);
      thread.start();
    } catch (IOException e) {
      Sockets.close(socket);
    }
  }

  private void handle(DataConnection data) {
    handlers.apply(data).run();
    open.remove(data);
  }

  @Override
  public void onMessage(Connection connection, Decoder message) {
    throw new WireException("a message before the answer to its proof");
  }

  @Override
  public void onClosed(Connection connection, @Nullable Throwable cause) {}

  @Override
  public void close() {
    server.close();
    synchronized (this) {
      closed = true;
    }
    List<Thread> threads = List.copyOf(open.values());
    open.keySet().forEach(DataConnection::close);
    threads.forEach(Threads::join);
  }
}
