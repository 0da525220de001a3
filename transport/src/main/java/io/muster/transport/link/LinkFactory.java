package io.muster.transport.link;

import io.muster.transport.Contact;
import java.io.IOException;
import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.net.StandardSocketOptions;
import java.nio.channels.SocketChannel;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * Turns a connected socket into a link: Aeron IPC if both ends can have it, and else the socket
 * itself.
 *
 * <p>This blocks, and runs on a short-lived thread for each link. Closing the socket ends it.
 */
public final class LinkFactory implements AutoCloseable {
  private static final Logger LOG = System.getLogger("io.muster");

  private final Contact self;
  private final LinkPolicy policy;
  private final AtomicBoolean warned = new AtomicBoolean();
  private final CompletableFuture<IpcBudget> budget = new CompletableFuture<>();
  private volatile @Nullable IpcDriver driver;

  /** Creates a factory. It makes no IPC link until it has a budget. */
  public LinkFactory(Contact self, LinkPolicy policy) {
    this.self = self;
    this.policy = policy;
  }

  /** Sets the shared memory that links may use. */
  public void budget(IpcBudget share) {
    budget.complete(share);
  }

  /** Agrees on a link with the peer, who is doing the same. */
  public SocketLink open(SocketChannel socket, Contact peer) throws IOException {
    socket.setOption(StandardSocketOptions.TCP_NODELAY, true);
    socket.socket().setSoTimeout(0);
    SocketLink link = null;
    if (self.sharedMemory() != 0 && self.sharedMemory() == peer.sharedMemory()) {
      link = tryIpc(socket, peer);
    } else if (policy == LinkPolicy.ONLY_IPC) {
      throw new IOException(
          "the transport is ipc, but the two ranks share no memory. Run them on one host with the same transport, or use auto");
    } else if (policy == LinkPolicy.PREFER_IPC
        && self.machine() == peer.machine()
        && self.sharedMemory() == 0) {
      fallBack(String.valueOf(SharedMemory.obstacle()));
    }
    socket.configureBlocking(false);
    return link != null ? link : new TcpLink(socket);
  }

  private @Nullable SocketLink tryIpc(SocketChannel socket, Contact peer) throws IOException {
    try (IpcHandshake handshake = new IpcHandshake(socket, peer)) {
      SocketLink link = handshake.run(this::startDriver);
      if (link == null) {
        fallBack(handshake.obstacle());
      }
      return link;
    }
  }

  private synchronized IpcDriver startDriver() throws IOException {
    IpcDriver started = driver;
    if (started == null) {
      started = new IpcDriver(self.folder(), budget.join());
      driver = started;
    }
    return started;
  }

  private void fallBack(String obstacle) throws IOException {
    if (policy == LinkPolicy.ONLY_IPC) {
      throw new IOException("the transport is ipc, but " + obstacle);
    }
    if (!warned.getAndSet(true)) {
      LOG.log(
          Level.WARNING,
          "Using TCP within this host, which is slower than shared memory: " + obstacle + ".");
    }
  }

  /** Tells IPC peers whether to ring when they have news. */
  public void setAsleep(boolean asleep) {
    IpcDriver started = driver;
    if (started != null) {
      started.setAsleep(asleep);
    }
  }

  /** Ends handshakes that wait for a budget. */
  public void cancel() {
    budget.complete(new IpcBudget(0, 1));
  }

  /** Stops the driver. Every link must be closed first. */
  @Override
  public void close() {
    IpcDriver started = driver;
    if (started != null) {
      started.close();
    }
  }
}
