package io.muster.spawn;

import io.muster.core.RendezvousException;
import io.muster.elastic.rendezvous.HostAndPort;
import io.muster.elastic.rendezvous.RendezvousHost;
import io.muster.elastic.rendezvous.RendezvousServer;
import io.muster.transport.PortRange;
import io.muster.transport.control.EventLoop;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Secret;
import java.io.IOException;
import java.net.InetAddress;
import java.net.URI;
import java.util.List;

/** A rendezvous server in the process that starts the ranks. */
public final class LocalRendezvous implements AutoCloseable {
  private final EventLoop loop;
  private final RendezvousServer server;
  private final URI uri;

  /** Starts a server on a free loopback port, so that jobs on one host can never meet. */
  public LocalRendezvous(Secret secret) {
    this(URI.create("tcp://127.0.0.1:0"), secret);
  }

  /** Starts a server at a {@code tcp://} address. Port 0 picks a free one. */
  public LocalRendezvous(URI wanted, Secret secret) {
    this(wanted, PortRange.only(HostAndPort.of(wanted).port()), secret);
  }

  /** Starts a server on the URI's host, on one of these ports. */
  public LocalRendezvous(URI wanted, PortRange ports, Secret secret) {
    String host = HostAndPort.of(wanted).host();
    List<InetAddress> addresses = new RendezvousHost(wanted, secret).listeningAddresses();
    loop = new EventLoop(secret);
    try {
      server = RendezvousServer.start(loop, addresses, ports);
    } catch (IOException e) {
      loop.close();
      throw new RendezvousException(
          "Cannot host the rendezvous on port %d of %s (%s). Choose a free port on an address of this host."
              .formatted(ports.first(), host, e.getMessage()),
          e);
    }
    uri = URI.create("tcp://" + Sockets.format(host, server.port()));
  }

  public URI uri() {
    return uri;
  }

  /** Returns whether a group has been founded here, and still has a member. */
  public boolean hasRunningGroup() {
    return server.hasMembers();
  }

  /** Returns whether a group has been founded here. */
  public boolean hasFounded() {
    return server.hasFounded();
  }

  @Override
  public void close() {
    server.close();
    loop.close();
  }
}
