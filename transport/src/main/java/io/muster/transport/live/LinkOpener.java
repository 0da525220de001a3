package io.muster.transport.live;

import io.muster.core.internal.Threads;
import io.muster.transport.control.ControlPlane;
import io.muster.transport.control.DataConnector;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.ShmBudget;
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
 * Turns authenticated sockets into data links, in the background. Of two processes the one with the
 * lower incarnation dials. Each handshake has a thread, which ends with it.
 */
final class LinkOpener implements AutoCloseable {
  private final ControlPlane control;
  private final LinkFactory factory;
  private final LinkContext local;
  private final Consumer<Route> onEnded;
  private final Map<SocketChannel, Thread> handshakes = new HashMap<>();
  private boolean closed;

  /**
   * Creates an opener that tells {@code onEnded}, on any thread, when a route's handshake has
   * ended.
   */
  LinkOpener(
      ControlPlane control, LinkFactory factory, LinkContext local, Consumer<Route> onEnded) {
    this.control = control;
    this.factory = factory;
    this.local = local;
    this.onEnded = onEnded;
  }

  void dial(Route route) {
    if (!route.advanceTo(Route.State.OPENING)) {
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
            route.onFailed(reason);
            onEnded.accept(route);
          }
        });
  }

  void answer(Route route, SocketChannel socket, SessionKeys session) {
    if (route.advanceTo(Route.State.OPENING)) {
      spawn(route, socket, session, false);
    } else {
      Sockets.close(socket);
    }
  }

  private synchronized void spawn(
      Route route, SocketChannel socket, SessionKeys session, boolean dialled) {
    if (closed || !route.onSocket(socket)) {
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
      // The dialler waits for one byte, which says that the peer's event loop reads the socket no
      // more.
      socket.configureBlocking(true);
      ByteBuffer go = ByteBuffer.allocate(1);
      if ((dialled ? socket.read(go) : socket.write(go)) < 0) {
        throw new EOFException("the peer hung up");
      }
      socket.configureBlocking(false);
      route.onOpened(factory.open(local, route.peer, socket, session));
    } catch (IOException | RuntimeException e) {
      Sockets.close(socket);
      route.onFailed(e.getMessage() != null ? e.getMessage() : e.toString());
    }
    onEnded.accept(route);
  }

  /** Ends every handshake, and waits for the threads. */
  @Override
  public void close() {
    synchronized (this) {
      closed = true;
    }
    local.budget().complete(new ShmBudget(0, 1)); // Ends the handshakes that wait for a budget.
    handshakes.keySet().forEach(Sockets::close);
    handshakes.values().forEach(Threads::join);
  }
}
