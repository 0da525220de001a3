package io.muster.elastic.rendezvous;

import io.muster.core.RendezvousException;
import io.muster.transport.Addresses;
import io.muster.transport.BindOptions;
import io.muster.transport.ListenAddress;
import io.muster.transport.PortRange;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;
import java.net.URI;
import java.net.UnknownHostException;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Finds the server of {@code tcp://host:port}. Rank 0 runs the server there, unless a launcher
 * already does. If that process goes, a member on its host takes the port over.
 *
 * <p>The address need not be rank 0's own: it may be <em>forwarded</em> there, as a Kubernetes
 * Service's is. Rank 0 then listens on every interface. It turns to its own address if the named
 * one does not answer, because not every network forwards a host's connections back to that host.
 */
final class TcpServerLocator implements ServerLocator {
  /**
   * How often rank 0 tries a port that it can neither bind nor connect to. A port can be held for a
   * moment by a server that is closing, or by an outgoing connection.
   */
  private static final int MAX_ABSENCES = 40;

  private static final int PROBE_TIMEOUT_MS = 200;

  private final EventLoop loop;
  private final URI uri;
  private final RendezvousHost host;
  private final int port;
  private final boolean isRankZero;
  private final BindOptions binding;

  /** What the host's name last resolved to, which is nothing if it did not. */
  private List<InetAddress> located = List.of();

  /** The server, if this process runs it. */
  private @Nullable RendezvousServer server;

  /** Why this process last failed to start the server. */
  private @Nullable IOException bindFailure;

  private int absencesSinceBindFailure;

  /** Whether this process is to run the server, and the address is not this host's. */
  private boolean isForwarded;

  private boolean forwardingFailed;

  /**
   * Whether the server was last reached at this host's own address, in the place of the named one.
   */
  private boolean hasFallenBack;

  TcpServerLocator(EventLoop loop, URI uri, boolean isRankZero, BindOptions binding) {
    this.loop = loop;
    this.uri = uri;
    this.isRankZero = isRankZero;
    this.binding = binding;
    host = new RendezvousHost(uri, loop.secret());
    port = HostAndPort.of(uri).port();
  }

  @Override
  public Location locate(Registration.Role role) {
    located = resolve();
    hasFallenBack = false;
    if (located.isEmpty()) {
      return Location.NOWHERE;
    }
    boolean isHere = located.stream().anyMatch(Addresses::isLocal);
    boolean hosts = role != Registration.Role.JOINER && (isRankZero || (role.isMember() && isHere));
    isForwarded = hosts && !isHere;
    if (server == null && hosts) {
      startServer();
    }
    Stream<InetAddress> own = isForwarded ? ownAddress().stream() : Stream.empty();
    return new Location(
        Stream.concat(located.stream(), own)
            .map(address -> new InetSocketAddress(address, port))
            .toList(),
        RendezvousServer.ANY);
  }

  private List<InetAddress> resolve() {
    try {
      return host.addresses();
    } catch (UnknownHostException e) {
      return List.of();
    }
  }

  private Optional<InetAddress> ownAddress() {
    try {
      return Optional.of(
          binding.address() != null
              ? binding.address()
              : Addresses.routeTo(new InetSocketAddress(located.getFirst(), port)));
    } catch (IOException noRoute) {
      return Optional.empty();
    }
  }

  private void startServer() {
    Set<InetAddress> all =
        new LinkedHashSet<>(
            isForwarded && binding.address() != null ? List.of() : host.listeningAddresses());
    if (binding.address() != null) {
      all.add(binding.address());
    }
    try {
      server = RendezvousServer.start(loop, all, PortRange.only(port));
      bindFailure = null;
    } catch (IOException e) {
      bindFailure = e; // Fine if it is a launcher that holds the port.
    }
  }

  @Override
  public ListenAddress listenAddress(Connection server) {
    hasFallenBack = isForwarded && !located.contains(server.remoteAddress());
    return binding.listenAddress(host.listenAddress(server.localAddress(), server.remoteAddress()));
  }

  @Override
  public void onAbsent(boolean occupied) {
    forwardingFailed = isForwarded;
    if (bindFailure != null && (occupied || ++absencesSinceBindFailure > MAX_ABSENCES)) {
      throw new RendezvousException(
          "Rank 0 cannot host the rendezvous %s: port %d is taken by another program, or by an earlier rank 0 that hangs (%s). End that, or choose another port with MASTER_PORT or MUSTER_RENDEZVOUS."
              .formatted(uri, port, bindFailure.getMessage()),
          bindFailure);
    }
  }

  @Override
  public boolean isFixed() {
    return true;
  }

  @Override
  public boolean hasMoved() {
    List<InetAddress> now = resolve();
    return !now.isEmpty() && Collections.disjoint(located, now);
  }

  @Override
  public String diagnosis() {
    if (located.isEmpty()) {
      return " The name of its host does not resolve. Unless that host is still starting, check"
          + " MASTER_ADDR or MUSTER_RENDEZVOUS.";
    }
    return forwardingFailed
        ? " Rank 0 hosts it, but its address is not that host's, and does not answer there. Unless"
            + " it is forwarded to rank 0, check MASTER_ADDR or MUSTER_RENDEZVOUS."
        : "";
  }

  @Override
  public boolean hasBetterAddress() {
    if (!hasFallenBack) {
      return false;
    }
    try (Socket probe = new Socket(Proxy.NO_PROXY)) {
      probe.connect(new InetSocketAddress(located.getFirst(), port), PROBE_TIMEOUT_MS);
      return true;
    } catch (IOException e) {
      return false;
    }
  }

  @Override
  public boolean isUnresolved() {
    return located.isEmpty();
  }

  @Override
  public String adviceWhenAbsent() {
    return "Missing: rank 0, which hosts it. Check that it was started with the same address and"
        + " port.";
  }

  @Override
  public void close() {
    if (server != null) {
      server.close();
    }
  }
}
