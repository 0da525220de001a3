package io.muster.store.node;

import io.muster.core.internal.Threads;
import io.muster.store.data.Pipe;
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

/** A node's data port. Each connection that has proven the secret gets a thread. */
final class DataServer implements Connection.Listener, AutoCloseable {
  private final Function<Pipe, Runnable> attendants;
  private final Map<Pipe, Thread> open = new ConcurrentHashMap<>();
  private final EventLoop.Server server;
  private boolean closed;

  DataServer(
      EventLoop loop, InetAddress address, PortRange ports, Function<Pipe, Runnable> attendants)
      throws IOException {
    this.attendants = attendants;
    server = loop.listen(address, ports, this);
  }

  InetSocketAddress address() {
    return server.address();
  }

  @Override
  public void onProven(Connection connection) {
    connection.detach((socket, _) -> attend(socket));
  }

  private synchronized void attend(SocketChannel socket) {
    try {
      if (closed) {
        throw new IOException("the node is closed");
      }
      Pipe pipe = new Pipe(socket, Duration.ZERO);
      Thread thread =
          Threads.daemon(
              "store-data",
              () -> {
                attendants.apply(pipe).run();
                open.remove(pipe);
              });
      open.put(pipe, thread);
      thread.start();
    } catch (IOException e) {
      Sockets.close(socket);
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
    open.keySet().forEach(Pipe::close);
    threads.forEach(Threads::join);
  }
}
