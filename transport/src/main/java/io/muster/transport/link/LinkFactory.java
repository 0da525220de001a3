package io.muster.transport.link;

import io.muster.transport.ListenAddress;
import io.muster.transport.PeerAddress;
import io.muster.transport.PortRange;
import io.muster.transport.wire.SessionKeys;
import java.io.IOException;
import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * Turns a connected socket into a link: shared memory or Aeron UDP if both ends can have it, and
 * else the socket itself.
 *
 * <p>This blocks, and runs on a short-lived thread for each link. Closing the socket ends it.
 */
public final class LinkFactory implements AutoCloseable {
  private static final Logger LOG = System.getLogger("io.muster");

  private final PeerAddress self;
  private final ListenAddress listenAddress;
  private final PortRange ports;
  private final LinkPolicy policy;
  private final Selector selector;
  private final AtomicBoolean warned = new AtomicBoolean();
  private final CompletableFuture<ShmBudget> budget = new CompletableFuture<>();
  private volatile @Nullable Driver driver;

  /** Creates a factory. It shares no memory until it has a budget. */
  public LinkFactory(
      PeerAddress self,
      ListenAddress listenAddress,
      PortRange ports,
      LinkPolicy policy,
      Selector selector) {
    this.self = self;
    this.listenAddress = listenAddress;
    this.ports = ports;
    this.policy = policy;
    this.selector = selector;
  }

  /** Sets the shared memory that links may use. */
  public void budget(ShmBudget share) {
    budget.complete(share);
  }

  /** Agrees on a link with the peer, who is doing the same. The socket does not block. */
  public SocketLink open(SocketChannel socket, SessionKeys session, PeerAddress peer)
      throws IOException {
    boolean alike = self.medium() == peer.medium();
    if (alike && self.medium() == PeerAddress.Medium.UDP) {
      return UdpHandshake.run((UdpDriver) startDriver(), socket, session, listenAddress, peer);
    }
    SocketLink link = null;
    if (self.medium().isSharedMemory()
        && peer.medium().isSharedMemory()
        && self.host() == peer.host()) {
      link = shareMemory(socket, peer, alike && self.medium() == PeerAddress.Medium.IPC);
    } else if (policy == LinkPolicy.IPC) {
      throw new IOException(
          "the transport is ipc, but the two ranks share no memory. Run them on one host with the same transport, or use auto");
    } else if (policy == LinkPolicy.UDP) {
      warn("Using TCP to a rank whose transport is not udp. Give every rank the same transport.");
    } else if (policy == LinkPolicy.PREFER_RINGS
        && self.host() == peer.host()
        && self.medium() == PeerAddress.Medium.TCP) {
      fallBack(String.valueOf(SharedMemory.whyUnavailable()));
    }
    return link != null ? link : new TcpLink(socket);
  }

  private @Nullable SocketLink shareMemory(SocketChannel socket, PeerAddress peer, boolean byAeron)
      throws IOException {
    try (SameHostHandshake handshake =
        byAeron
            ? new IpcHandshake(socket, peer, () -> (IpcDriver) startDriver())
            : new ShmHandshake(socket, self, peer, budget.join())) {
      SocketLink link = handshake.run();
      if (link == null) {
        fallBack(handshake.whyUnavailable());
      }
      return link;
    }
  }

  private synchronized Driver startDriver() throws IOException {
    Driver started = driver;
    if (started == null) {
      started =
          self.medium() == PeerAddress.Medium.UDP
              ? new UdpDriver(self, ports, budget.join(), selector)
              : new IpcDriver(self.folder(), budget.join());
      driver = started;
    }
    return started;
  }

  private void fallBack(String whyUnavailable) throws IOException {
    if (policy == LinkPolicy.IPC) {
      throw new IOException("the transport is ipc, but " + whyUnavailable);
    }
    warn("Using TCP within this host, which is slower than shared memory: " + whyUnavailable + ".");
  }

  private void warn(String message) {
    if (!warned.getAndSet(true)) {
      LOG.log(Level.WARNING, message);
    }
  }

  /** Says whether news on a link must end a sleep on the selector. */
  public void setAsleep(boolean asleep) {
    Driver started = driver;
    if (started != null) {
      started.setAsleep(asleep);
    }
  }

  /** Ends handshakes that wait for a budget. */
  public void cancel() {
    budget.complete(new ShmBudget(0, 1));
  }

  /** Stops the driver. Every link must be closed first. */
  @Override
  public void close() {
    Driver started = driver;
    if (started != null) {
      started.close();
    }
  }
}
