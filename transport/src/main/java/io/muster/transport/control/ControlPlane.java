package io.muster.transport.control;

import static java.util.Objects.requireNonNull;

import io.muster.transport.Contact;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import io.netty.channel.ConnectTimeoutException;
import java.io.IOException;
import java.net.ConnectException;
import java.net.InetAddress;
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
 * The control connection to each peer. Either end may dial. Each says who it is and whom it wants,
 * so a reused port can never join two jobs. If both dial at once there are two, and either serves.
 */
public final class ControlPlane {
  /** Is called on the event loop. */
  public interface Listener {
    void onConnected(Contact peer);

    void onMessage(Contact peer, Decoder message);

    /** The last connection has ended, or a dial has failed. */
    void onDisconnected(long peer, boolean refused);
  }

  private final EventLoop loop;
  private final Supplier<Contact> self;
  private final Listener listener;
  private final int port;

  /** Where messages go. Any thread reads it. */
  private final Map<Long, Connection> current = new ConcurrentHashMap<>();

  // Only the loop's thread touches these.
  private final Map<Connection, Contact> peers = new HashMap<>();
  private final Set<Long> dialling = new HashSet<>();

  /** Listens on a free port of the address. Nobody can know of it before {@code self} is known. */
  public ControlPlane(
      EventLoop loop, InetAddress address, Supplier<Contact> self, Listener listener)
      throws IOException {
    this.loop = loop;
    this.self = self;
    this.listener = listener;
    port = loop.listen(new InetSocketAddress(address, 0), new Handler(null)).address().getPort();
  }

  /** Returns the port that peers dial. */
  public int port() {
    return port;
  }

  /** Dials, unless the peer is connected or being dialled. */
  public void connect(Contact peer) {
    loop.execute(new Handler(peer));
  }

  /** Sends a message, unless the peer is not connected. */
  public void send(long peer, Encoder message) {
    Connection connection = current.get(peer);
    if (connection != null) {
      connection.send(message);
    }
  }

  private Encoder hello(Contact peer) {
    Encoder hello = new Encoder().putLong(peer.incarnation());
    self.get().encode(hello);
    return hello;
  }

  /**
   * Serves the accepted connections, or dials one. No lambdas: linking them would delay the first
   * recovery.
   */
  private final class Handler implements Connection.Listener, Runnable, Consumer<Connection> {
    private final @Nullable Contact dialled;
    private boolean anotherAnswered;

    Handler(@Nullable Contact dialled) {
      this.dialled = dialled;
    }

    @Override
    public void run() {
      Contact peer = requireNonNull(dialled);
      if (!current.containsKey(peer.incarnation()) && dialling.add(peer.incarnation())) {
        loop.dial(new InetSocketAddress(peer.address(), peer.controlPort()), this, this);
      }
    }

    @Override
    public void accept(Connection opened) {
      opened.send(hello(requireNonNull(dialled)));
    }

    @Override
    public void onMessage(Connection connection, Decoder message) {
      Contact known = peers.get(connection);
      if (known != null) {
        listener.onMessage(known, message);
        return;
      }
      long wanted = message.getLong();
      Contact peer = Contact.decode(message);
      if (dialled == null) {
        connection.send(
            hello(peer)); // Even to a wrong number, who then knows that its peer is gone.
      } else {
        anotherAnswered = peer.incarnation() != dialled.incarnation();
      }
      if (anotherAnswered || wanted != self.get().incarnation()) {
        throw new WireException("a hello for another process");
      }
      if (dialled != null) {
        dialling.remove(peer.incarnation());
      }
      peers.put(connection, peer);
      current.put(peer.incarnation(), connection);
      listener.onConnected(peer);
    }

    @Override
    public void onClosed(Connection connection, @Nullable Throwable cause) {
      Contact peer = peers.remove(connection);
      if (peer != null) {
        current.remove(peer.incarnation(), connection);
        for (Map.Entry<Connection, Contact> other : peers.entrySet()) {
          if (other.getValue().incarnation() == peer.incarnation()) {
            current.putIfAbsent(peer.incarnation(), other.getKey());
          }
        }
        report(peer, false);
      } else if (dialled != null) {
        dialling.remove(dialled.incarnation());
        report(
            dialled,
            anotherAnswered
                || (cause instanceof ConnectException
                    && !(cause instanceof ConnectTimeoutException)));
      }
    }

    private void report(Contact peer, boolean refused) {
      if (!current.containsKey(peer.incarnation())) {
        listener.onDisconnected(peer.incarnation(), refused);
      }
    }
  }
}
