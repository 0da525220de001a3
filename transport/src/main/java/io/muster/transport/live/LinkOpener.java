package io.muster.transport.live;

import io.muster.core.internal.Threads;
import io.muster.transport.PeerAddress;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.LinkProvider;
import io.muster.transport.link.ShmBudget;
import io.muster.transport.link.SocketLink;
import io.muster.transport.link.Sockets;
import io.muster.transport.link.tcp.TcpProvider;
import io.muster.transport.wire.SessionKeys;
import java.io.EOFException;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Turns authenticated sockets into links, in the background: it chooses a transport for each peer,
 * and falls back on TCP. Each handshake has a thread, which ends with it.
 */
final class LinkOpener implements AutoCloseable {
  private final List<LinkProvider> providers;
  private final LinkContext local;
  private final Consumer<Route> onEnded;
  private final Map<SocketChannel, Thread> handshakes = new HashMap<>();

  /** Whether the user has been told of a fallback, which is done only once. */
  private final AtomicBoolean warned = new AtomicBoolean();

  private boolean closed;

  /** Creates an opener that tells {@code onEnded}, on any thread, when a handshake has ended. */
  LinkOpener(List<LinkProvider> providers, LinkContext local, Consumer<Route> onEnded) {
    this.providers = providers;
    this.local = local;
    this.onEnded = onEnded;
  }

  /** Returns the first transport that both ranks can use, if there is one. */
  static @Nullable LinkProvider choose(
      List<LinkProvider> providers, PeerAddress self, PeerAddress peer) {
    for (LinkProvider provider : providers) {
      if (self.transports().containsKey(provider.name())
          && peer.transports().containsKey(provider.name())
          && provider.reaches(self, peer)) {
        return provider;
      }
    }
    return null;
  }

  /** Starts a route's handshake, on a socket that this rank has dialled or accepted. */
  synchronized void start(Route route, SocketChannel socket, SessionKeys keys, boolean dialled) {
    if (closed || !route.onSocket(socket)) {
      Sockets.close(socket);
      return;
    }
    handshakes.values().removeIf(thread -> !thread.isAlive());
    Thread thread = Threads.daemon("link", () -> run(route, socket, keys, dialled));
    handshakes.put(socket, thread);
    thread.start();
  }

  private void run(Route route, SocketChannel socket, SessionKeys keys, boolean dialled) {
    try {
      // The dialler waits for one byte, which says that the peer's event loop has let go.
      socket.configureBlocking(true);
      ByteBuffer go = ByteBuffer.allocate(1);
      if ((dialled ? socket.read(go) : socket.write(go)) < 0) {
        throw new EOFException("the peer hung up");
      }
      socket.configureBlocking(false);
      route.onOpened(open(route.peer, socket, keys));
    } catch (IOException | RuntimeException e) {
      Sockets.close(socket);
      route.onFailed(e.getMessage() != null ? e.getMessage() : e.toString());
    }
    onEnded.accept(route);
  }

  private SocketLink open(PeerAddress peer, SocketChannel socket, SessionKeys keys)
      throws IOException {
    LinkProvider provider = choose(providers, local.self(), peer);
    String reason = null;
    try {
      if (provider != null) {
        return provider.open(local, peer, socket, keys);
      }
    } catch (LinkProvider.Unavailable e) {
      reason = e.getMessage();
    }
    String warning = providers.getFirst().onFallback(local.self(), peer, reason);
    if (warning != null && !warned.getAndSet(true)) {
      System.getLogger("io.muster").log(Level.WARNING, warning);
    }
    return new TcpProvider().open(local, peer, socket, keys);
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
