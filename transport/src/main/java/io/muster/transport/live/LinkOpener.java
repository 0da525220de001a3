package io.muster.transport.live;

import io.muster.core.internal.Threads;
import io.muster.transport.control.ControlPlane;
import io.muster.transport.control.DataConnector;
import io.muster.transport.link.LinkFactory;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.SessionKeys;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;

/**
 * Turns proven sockets into data links, in the background. Of two processes the one with the lower
 * incarnation dials. Each handshake has a thread, which ends with it.
 */
final class LinkOpener implements AutoCloseable {
  private final ControlPlane control;
  private final LinkFactory factory;
  private final Consumer<Route> onEnded;
  private final Map<SocketChannel, Thread> handshakes = new HashMap<>();
  private boolean closed;

  /** Creates an opener that tells {@code onEnded}, on any thread, when a route has news. */
  LinkOpener(ControlPlane control, LinkFactory factory, Consumer<Route> onEnded) {
    this.control = control;
    this.factory = factory;
    this.onEnded = onEnded;
  }

  void dial(Route route) {
    if (!route.begin()) {
      return;
    }
    control.dialForData(
        route.peer,
        new DataConnector.Listener() {
          @Override
          public void onSocket(SocketChannel socket, SessionKeys session) {
            spawn(route, socket, session, true);
          }

          @Override
          public void onFailed(String reason) {
            route.failed(reason);
            onEnded.accept(route);
          }
        });
  }

  void answer(Route route, SocketChannel socket, SessionKeys session) {
    if (route.begin()) {
      spawn(route, socket, session, false);
    } else {
      Sockets.close(socket);
    }
  }

  private synchronized void spawn(
      Route route, SocketChannel socket, SessionKeys session, boolean dialled) {
    if (closed || !route.hold(socket)) {
      Sockets.close(socket);
      return;
    }
    handshakes.values().removeIf(thread -> !thread.isAlive());
    Thread thread = Threads.daemon("link", () -> open(route, socket, session, dialled));
    handshakes.put(socket, thread);
    thread.start();
  }

  private void open(Route route, SocketChannel socket, SessionKeys session, boolean dialled) {
    try {
      // The dialler says no more until the other's event loop has let go of the socket.
      socket.configureBlocking(true);
      ByteBuffer go = ByteBuffer.allocate(1);
      if ((dialled ? socket.read(go) : socket.write(go)) < 0) {
        throw new EOFException("the peer hung up");
      }
      socket.configureBlocking(false);
      route.opened(factory.open(socket, session, route.peer));
    } catch (IOException | RuntimeException e) {
      Sockets.close(socket);
      route.failed(e.getMessage() != null ? e.getMessage() : e.toString());
    }
    onEnded.accept(route);
  }

  /** Ends every handshake, and waits for the threads. */
  @Override
  public void close() {
    synchronized (this) {
      closed = true;
    }
    factory.cancel();
    handshakes.keySet().forEach(Sockets::close);
    handshakes.values().forEach(Threads::join);
  }
}
