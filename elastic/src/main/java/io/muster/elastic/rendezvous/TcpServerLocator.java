package io.muster.elastic.rendezvous;

import io.muster.core.RendezvousException;
import io.muster.transport.BindOptions;
import io.muster.transport.ListenAddress;
import io.muster.transport.PortRange;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Finds the server of {@code tcp://host:port}. Rank 0 runs the server there, unless a launcher
 * already does. If that process goes, a member on its host takes the port over.
 */
final class TcpServerLocator implements ServerLocator {
  /**
   * How often rank 0 tries a port that it can neither bind nor connect to. A port can be held for a
   * moment by a server that is closing, or by an outgoing connection.
   */
  private static final int MAX_ABSENCES = 40;

  private final EventLoop loop;
  private final URI uri;
  private final RendezvousHost host;
  private final boolean isRankZero;
  private final BindOptions binding;

  /** What the host's name last resolved to. */
  private List<InetAddress> located = List.of();

  /** The server, if this process runs it. */
  private @Nullable RendezvousServer server;

  /** Why this process last failed to start the server. */
  private @Nullable IOException bindFailure;

  private int absencesSinceBindFailure;

  TcpServerLocator(EventLoop loop, URI uri, boolean isRankZero, BindOptions binding) {
    this.loop = loop;
    this.uri = uri;
    this.isRankZero = isRankZero;
    this.binding = binding;
    host = new RendezvousHost(uri, loop.secret());
  }

  @Override
  public Location locate(Registration.Role role) {
    located = host.addresses();
    if (server == null
        && (role == Registration.Role.MEMBER
            || (role == Registration.Role.FOUNDER && isRankZero))) {
      startServer();
    }
    return new Location(
        located.stream().map(address -> new InetSocketAddress(address, uri.getPort())).toList(),
        RendezvousServer.ANY);
  }

  private void startServer() {
    Set<InetAddress> all = new LinkedHashSet<>(host.listeningAddresses());
    if (binding.address() != null) {
      all.add(binding.address());
    }
    try {
      server = RendezvousServer.start(loop, all, PortRange.only(uri.getPort()));
      bindFailure = null;
    } catch (IOException e) {
      bindFailure = e; // Fine if it is a launcher that holds the port.
    }
  }

  @Override
  public ListenAddress listenAddress(Connection server) {
    return binding.listenAddress(host.listenAddress(server.localAddress(), server.remoteAddress()));
  }

  @Override
  public void onAbsent(boolean occupied) {
    if (bindFailure != null && (occupied || ++absencesSinceBindFailure > MAX_ABSENCES)) {
      throw new RendezvousException(
          "Rank 0 cannot host the rendezvous %s: port %d is taken by another program, or the address is not this host's (%s). Choose another with MASTER_PORT or MUSTER_RENDEZVOUS."
              .formatted(uri, uri.getPort(), bindFailure.getMessage()),
          bindFailure);
    }
  }

  @Override
  public boolean isFixed() {
    return true;
  }

  @Override
  public boolean hasMoved() {
    try {
      return Collections.disjoint(located, host.addresses());
    } catch (RendezvousException unresolved) {
      return false;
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
