package io.muster.transport.control;

import io.muster.transport.Contact;
import io.muster.transport.Network;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One control connection to each peer. The dialler says who it is and whom it wants; the other end
 * answers only to its own incarnation, so a reused port can never join two jobs.
 */
public final class ControlPlane {
  private final EventLoop loop;
  private final long incarnation;
  private final Consumer<Network.Event> events;
  private final Map<Long, Connection> connections = new ConcurrentHashMap<>();
  private final Map<Long, CompletableFuture<Boolean>> handshakes = new ConcurrentHashMap<>();
  private final int port;

  /** Listens on a free port of the address. Events are handed over on the loop's thread. */
  public ControlPlane(
      EventLoop loop, InetAddress address, long incarnation, Consumer<Network.Event> events)
      throws IOException {
    this.loop = loop;
    this.incarnation = incarnation;
    this.events = events;
    port = loop.listen(new InetSocketAddress(address, 0), new Handler()).address().getPort();
  }

  /** Returns the port that peers dial. */
  public int port() {
    return port;
  }

  /** Connects, or waits for the peer to, and tells whether they shook hands. */
  public CompletableFuture<Boolean> connect(Contact peer) {
    if (incarnation < peer.incarnation()) {
      Handler handler = new Handler();
      handler.dialled = peer.incarnation();
      loop.dial(
          new InetSocketAddress(peer.address(), peer.controlPort()),
          handler,
          connection -> connection.send(hello(peer.incarnation())));
    }
    return handshake(peer.incarnation());
  }

  /** Sends a message, unless the peer is not connected. */
  public void send(long peer, Encoder message) {
    Connection connection = connections.get(peer);
    if (connection != null) {
      connection.send(message);
    }
  }

  /** Closes the connection to a peer. */
  public void disconnect(long peer) {
    Connection connection = connections.get(peer);
    if (connection != null) {
      connection.close();
    }
  }

  private CompletableFuture<Boolean> handshake(long peer) {
    return handshakes.computeIfAbsent(peer, _ -> new CompletableFuture<>());
  }

  private Encoder hello(long peer) {
    return new Encoder().putLong(incarnation).putLong(peer);
  }

  private final class Handler implements Connection.Listener {
    private final Map<Connection, Long> peers = new HashMap<>();
    private @Nullable Long dialled;

    @Override
    public void onMessage(Connection connection, Decoder message) {
      Long known = peers.get(connection);
      if (known != null) {
        events.accept(new Network.Received(known, message));
        return;
      }
      long peer = message.getLong();
      if (message.getLong() != incarnation) {
        throw new WireException("a hello for another process");
      }
      if (dialled == null) {
        connection.send(hello(peer));
      }
      peers.put(connection, peer);
      connections.put(peer, connection);
      handshake(peer).complete(true);
    }

    @Override
    public void onClosed(Connection connection, @Nullable Throwable cause) {
      Long peer = peers.remove(connection);
      if (peer != null) {
        connections.remove(peer);
        events.accept(new Network.Disconnected(peer));
      } else if (dialled != null) {
        handshake(dialled).complete(false);
      }
    }
  }
}
