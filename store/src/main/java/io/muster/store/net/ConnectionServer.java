package io.muster.store.net;

import io.muster.core.internal.Log;
import io.muster.core.internal.Threads;
import io.muster.transport.PortRange;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.control.ListeningPort;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** A port of a node. Each authenticated connection is served by a thread of its own. */
public final class ConnectionServer implements Connection.Listener, AutoCloseable {
  /** Answers the requests on one connection until it ends. */
  public interface Handler {
    void serve(DataConnection connection) throws IOException;
  }

  private final Handler handler;
  private final Map<DataConnection, Thread> open = new ConcurrentHashMap<>();
  private final ListeningPort server;
  private boolean closed;

  public ConnectionServer(EventLoop loop, InetAddress address, PortRange ports, Handler handler)
      throws IOException {
    this.handler = handler;
    server = loop.listen(address, ports, this);
  }

  public InetSocketAddress address() {
    return server.address();
  }

  @Override
  public void onProven(Connection connection) {
    connection.detach(this::serve);
  }

  private synchronized void serve(ProvenSocket socket) {
    try {
      if (closed) {
        throw new IOException("the node is closed");
      }
      DataConnection data = new DataConnection(socket);
      Thread thread = Threads.daemon("store-connection", () -> handle(data));
      open.put(data, thread);
      thread.start();
    } catch (IOException e) {
      Sockets.close(socket);
    }
  }

  private void handle(DataConnection data) {
    try (data) {
      handler.serve(data);
    } catch (IOException | UncheckedIOException | WireException | IllegalStateException e) {
      Log.debug("A connection to the store's node has ended.", e);
    } finally {
      open.remove(data);
    }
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
    threads.forEach(Thread::interrupt);
    threads.forEach(Threads::join);
  }
}
