package io.muster.elastic.rendezvous;

import io.muster.transport.PortRange;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.control.ListeningPort;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.net.InetAddress;
import java.security.SecureRandom;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The server at which ranks meet. It accepts connections, and passes their registrations to its
 * {@link Registry}.
 */
public final class RendezvousServer implements AutoCloseable {
  /** The server id in a registration that is meant for whichever server has the port. */
  static final long ANY = 0;

  /** Tells this server from an earlier or later one on the same port. It is never {@link #ANY}. */
  private final long id = new SecureRandom().nextLong() | 1;

  private final List<ListeningPort> ports = new ArrayList<>();

  private final Registry<Connection> registry;

  private RendezvousServer(EventLoop loop) {
    registry = new Registry<>(Connection::send, loop::schedule);
  }

  /**
   * Listens on the first address, and on those of the others that it can. One loopback address
   * means both IPv4 and IPv6, so that ranks may spell it as they like.
   */
  public static RendezvousServer start(
      EventLoop loop, Collection<InetAddress> addresses, PortRange range) throws IOException {
    Set<InetAddress> all = new LinkedHashSet<>(addresses);
    if (range.first() != 0
        && range.first() == range.last()
        && addresses.stream().anyMatch(InetAddress::isLoopbackAddress)) {
      all.addAll(List.of(InetAddress.ofLiteral("127.0.0.1"), InetAddress.ofLiteral("::1")));
    }
    RendezvousServer server = new RendezvousServer(loop);
    Connection.Listener listener = server.new Clients();
    for (InetAddress address : all) {
      try {
        server.ports.add(loop.listen(address, range, listener));
      } catch (IOException e) {
        if (server.ports.isEmpty()) {
          throw e;
        }
      }
    }
    return server;
  }

  /** Returns the port it listens on. */
  public int port() {
    return ports.getFirst().address().getPort();
  }

  long id() {
    return id;
  }

  /** Returns whether a group has been founded here, or has come here from an earlier server. */
  public boolean hasFounded() {
    return registry.hasFounded();
  }

  /** Returns whether any member of a group is still connected. */
  public boolean hasMembers() {
    return registry.hasMembers();
  }

  /** Frees the port. Connections end with their event loop. */
  @Override
  public void close() {
    ports.forEach(ListeningPort::close);
  }

  private final class Clients implements Connection.Listener {
    @Override
    public void onMessage(Connection connection, Decoder message) {
      Registration registration = Registration.decode(message);
      if (registration.serverId() == ANY || registration.serverId() == id) {
        registry.onRegistration(connection, registration);
      } else {
        connection.send(Encoder.of(ServerReply.WRONG_SERVER));
      }
    }

    @Override
    public void onClosed(Connection connection, @Nullable Throwable cause) {
      if (cause instanceof WireException.WrongSecret) {
        registry.onTurnedAway(RegistryMessages.WRONG_SECRET);
      } else if (cause instanceof WireException.WrongEncryption) {
        registry.onTurnedAway(RegistryMessages.WRONG_ENCRYPTION);
      }
      registry.onClosed(connection);
    }
  }
}
