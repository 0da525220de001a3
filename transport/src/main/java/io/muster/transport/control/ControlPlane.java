package io.muster.transport.control;

import static java.util.Objects.requireNonNull;

import io.muster.transport.ListenAddress;
import io.muster.transport.PeerAddress;
import io.muster.transport.PortRange;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * A rank's one TCP port, and the control connection to each peer. Either end may dial. If both do
 * at once there are two, and either serves. Sockets for data links come in by the same port.
 */
public final class ControlPlane {
  /** Is called on the event loop. */
  public interface Listener {
    void onConnected(PeerAddress peer);

    void onMessage(PeerAddress peer, Decoder message);

    /** The last connection has ended, or a dial has failed. */
    void onDisconnected(long peer, boolean refused);

    /** A peer has dialled for a data link. The socket is the listener's to close. */
    void onDataSocket(PeerAddress peer, ProvenSocket socket);
  }

  private final EventLoop loop;
  private final ListenAddress listenAddress;
  private final Supplier<PeerAddress> self;
  private final Listener listener;
  private final int port;

  /** By incarnation, the connection on which messages are sent. Any thread reads it. */
  private final Map<Long, Connection> current = new ConcurrentHashMap<>();

  /** The connections whose hello has come. Only the loop's thread uses it. */
  private final Map<Connection, PeerAddress> peers = new HashMap<>();

  /** The incarnations that are being dialled. Only the loop's thread uses it. */
  private final Set<Long> dialling = new HashSet<>();

  /** By incarnation, the latest dial that has been answered, until its hello comes. Likewise. */
  private final Map<Long, Connection> answered = new HashMap<>();

  /** Listens on a free port. Nobody can know of it before {@code self} is known. */
  public ControlPlane(
      EventLoop loop,
      ListenAddress listenAddress,
      PortRange ports,
      Supplier<PeerAddress> self,
      Listener listener)
      throws IOException {
    this.loop = loop;
    this.listenAddress = listenAddress;
    this.self = self;
    this.listener = listener;
    port = loop.listen(listenAddress.ip(), ports, new Handler(null)).address().getPort();
  }

  /** Returns the port that peers dial. */
  public int port() {
    return port;
  }

  /** Dials, unless the peer is connected or being dialled. */
  public void connect(PeerAddress peer) {
    loop.execute(new Handler(peer));
  }

  /**
   * Dials even if the peer is connected or being dialled. The new connection replaces the current
   * one, which may be losing all that is sent on it. A handshake with the peer that is only slow
   * goes on instead, because another would slow it further.
   */
  public void reconnect(PeerAddress peer) {
    Handler handler = new Handler(peer);
    loop.execute(
        () -> {
          Connection slow = answered.get(peer.incarnation());
          if (slow == null || !slow.knowsSecret() || slow.isProven()) {
            handler.dialInPlaceOf(current.get(peer.incarnation()));
          }
        });
  }

  public boolean isConnected(long peer) {
    return current.containsKey(peer);
  }

  /** Sends a message, unless the peer is not connected. */
  public void send(long peer, Encoder message) {
    Connection connection = current.get(peer);
    if (connection != null) {
      connection.send(message);
    }
  }

  /** Dials a socket for a data link. The callbacks are called on the event loop. */
  public void dialForData(
      PeerAddress peer, Consumer<ProvenSocket> onSocket, Consumer<String> onFailed) {
    Hello hello = new Hello(true, peer.incarnation(), self.get());
    InetSocketAddress address = listenAddress.locate(peer.ip(), peer.port());
    loop.dial(address, new DataConnector(hello, onSocket, onFailed));
  }

  private Encoder hello(PeerAddress peer) {
    return new Hello(false, peer.incarnation(), self.get()).encode();
  }

  /**
   * Serves the accepted connections, or dials one. It uses no lambdas, because linking them would
   * delay the first recovery.
   */
  private final class Handler implements Connection.Listener, Runnable {
    /** The peer that it dials, or null if it serves accepted connections. */
    private final @Nullable PeerAddress dialled;

    /** Whether another process has the dialled peer's port. */
    private boolean anotherAnswered;

    /** The connection to close once the dialled one is open. */
    private @Nullable Connection replaced;

    Handler(@Nullable PeerAddress dialled) {
      this.dialled = dialled;
    }

    @Override
    public void run() {
      PeerAddress peer = requireNonNull(dialled);
      if (!current.containsKey(peer.incarnation()) && dialling.add(peer.incarnation())) {
        dialInPlaceOf(null);
      }
    }

    void dialInPlaceOf(@Nullable Connection old) {
      PeerAddress peer = requireNonNull(dialled);
      replaced = old;
      loop.dial(listenAddress.locate(peer.ip(), peer.port()), this);
    }

    @Override
    public void onReached(Connection connection) {
      answered.put(requireNonNull(dialled).incarnation(), connection);
    }

    @Override
    public void onProven(Connection connection) {
      if (dialled != null) {
        connection.send(hello(dialled));
      }
    }

    @Override
    public void onMessage(Connection connection, Decoder message) {
      PeerAddress known = peers.get(connection);
      if (known != null) {
        listener.onMessage(known, message);
        return;
      }
      Hello hello = Hello.decode(message);
      PeerAddress peer = hello.sender();
      if (dialled != null) {
        anotherAnswered = peer.incarnation() != dialled.incarnation();
      } else if (!hello.forData()) {
        // Answer even a dialler that wanted another process: it then knows that its peer is gone.
        connection.send(hello(peer));
      }
      if (anotherAnswered || hello.wanted() != self.get().incarnation()) {
        throw new WireException("a hello for another process");
      }
      if (dialled == null && hello.forData()) {
        connection.detach((socket) -> listener.onDataSocket(peer, socket));
        return;
      }
      if (dialled != null) {
        answered.remove(peer.incarnation(), connection);
        dialling.remove(peer.incarnation());
      }
      peers.put(connection, peer);
      current.put(peer.incarnation(), connection);
      listener.onConnected(peer);
      if (replaced != null) {
        replaced.close();
      }
    }

    @Override
    public void onClosed(Connection connection, @Nullable Throwable cause) {
      PeerAddress peer = peers.remove(connection);
      if (peer != null) {
        current.remove(peer.incarnation(), connection);
        for (Map.Entry<Connection, PeerAddress> other : peers.entrySet()) {
          if (other.getValue().incarnation() == peer.incarnation()) {
            current.putIfAbsent(peer.incarnation(), other.getKey());
          }
        }
        report(peer, false);
      } else if (dialled != null) {
        answered.remove(dialled.incarnation(), connection);
        dialling.remove(dialled.incarnation());
        report(dialled, anotherAnswered || (!connection.isProven() && EventLoop.isRefusal(cause)));
      }
    }

    private void report(PeerAddress peer, boolean refused) {
      if (!current.containsKey(peer.incarnation())) {
        listener.onDisconnected(peer.incarnation(), refused);
      }
    }
  }
}
