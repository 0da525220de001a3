package io.muster.spawn;

import io.muster.core.RendezvousException;
import io.muster.elastic.rendezvous.RendezvousServer;
import io.muster.transport.control.EventLoop;
import java.io.IOException;
import java.net.InetAddress;
import java.net.URI;
import java.util.List;

/** A rendezvous server on a free loopback port, so that jobs on one host can never meet. */
public final class LocalRendezvous implements AutoCloseable {
  private final EventLoop loop = new EventLoop();
  private final RendezvousServer server;

  /** Starts the server. */
  public LocalRendezvous() {
    try {
      server = RendezvousServer.start(loop, List.of(InetAddress.ofLiteral("127.0.0.1")), 0);
    } catch (IOException e) {
      loop.close();
      throw new RendezvousException(
          "Cannot listen on 127.0.0.1. Check that the loopback interface is up.", e);
    }
  }

  public URI uri() {
    return URI.create("tcp://127.0.0.1:" + server.port());
  }

  @Override
  public void close() {
    server.close();
    loop.close();
  }
}
