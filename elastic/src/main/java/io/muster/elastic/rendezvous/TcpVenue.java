package io.muster.elastic.rendezvous;

import io.muster.core.RendezvousException;
import io.muster.transport.control.EventLoop;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.UnknownHostException;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * {@code tcp://host:port}. Rank 0 runs the server there, unless a launcher already does. If that
 * process goes, a member on its host takes the port over.
 */
final class TcpVenue implements Venue {
  private final EventLoop loop;
  private final URI uri;
  private final boolean isRankZero;
  private final @Nullable InetAddress bindAddress;

  private @Nullable RendezvousServer server;
  private @Nullable IOException bindFailure;
  private int absencesSinceBindFailure;

  TcpVenue(EventLoop loop, URI uri, boolean isRankZero, @Nullable InetAddress bindAddress) {
    this.loop = loop;
    this.uri = uri;
    this.isRankZero = isRankZero;
    this.bindAddress = bindAddress;
  }

  @Override
  public Whereabouts locate(Claim.Role role) {
    List<InetAddress> addresses = resolve();
    if (server == null
        && (role == Claim.Role.MEMBER || (role == Claim.Role.FOUNDER && isRankZero))) {
      host(addresses);
    }
    return new Whereabouts(
        addresses.stream().map(address -> new InetSocketAddress(address, uri.getPort())).toList(),
        RendezvousServer.ANY);
  }

  private List<InetAddress> resolve() {
    try {
      Set<InetAddress> addresses = new LinkedHashSet<>();
      for (InetAddress address : InetAddress.getAllByName(uri.getHost())) {
        addresses.add(address.isAnyLocalAddress() ? InetAddress.getLoopbackAddress() : address);
      }
      return List.copyOf(addresses);
    } catch (UnknownHostException e) {
      throw new RendezvousException(
          "Cannot resolve the host of the rendezvous "
              + uri
              + ". Check MASTER_ADDR or MUSTER_RENDEZVOUS.",
          e);
    }
  }

  private void host(List<InetAddress> addresses) {
    Set<InetAddress> all = new LinkedHashSet<>(addresses);
    if (bindAddress != null) {
      all.add(bindAddress);
    }
    try {
      server = RendezvousServer.start(loop, all, uri.getPort());
      bindFailure = null;
    } catch (IOException e) {
      bindFailure = e; // Fine if it is a launcher that holds the port.
    }
  }

  @Override
  public void onAbsent(Whereabouts tried, boolean occupied) {
    // A port can be held for a moment by a server that is closing, or by an outgoing connection.
    if (bindFailure != null && (occupied || ++absencesSinceBindFailure > 40)) {
      throw new RendezvousException(
          "Rank 0 cannot host the rendezvous %s: port %d is taken by another program, or the address is not this host's (%s). Choose another with MASTER_PORT or MUSTER_RENDEZVOUS."
              .formatted(uri, uri.getPort(), bindFailure.getMessage()),
          bindFailure);
    }
  }

  @Override
  public String adviceWhenAbsent() {
    return "Missing: rank 0, which hosts it. Check that it was started with the same address and port.";
  }

  @Override
  public void close() {
    if (server != null) {
      server.close();
    }
  }
}
