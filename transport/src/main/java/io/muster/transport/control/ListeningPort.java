package io.muster.transport.control;

import io.muster.core.internal.Ranks;
import io.muster.transport.link.Sockets;
import java.io.IOException;
import java.net.Inet4Address;
import java.net.InetSocketAddress;
import java.net.StandardProtocolFamily;
import java.net.StandardSocketOptions;
import java.nio.channels.CancelledKeyException;
import java.nio.channels.SelectionKey;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.channels.UnsupportedAddressTypeException;
import java.time.Duration;

/** A port whose connections an {@link EventLoop} accepts. */
public final class ListeningPort implements EventLoop.Selectable {
  /** Every rank of the largest group may dial at once. The kernel may allow fewer. */
  private static final int BACKLOG = Ranks.MAX_SIZE;

  /** How long it accepts nothing after it has failed to. It would fail again at once. */
  private static final Duration ACCEPT_PAUSE = Duration.ofMillis(50);

  private final EventLoop loop;
  private final Connection.Listener listener;
  private final ServerSocketChannel socket;
  private final InetSocketAddress address;

  ListeningPort(EventLoop loop, InetSocketAddress wanted, Connection.Listener listener)
      throws IOException {
    this.loop = loop;
    this.listener = listener;
    // The wildcard address stands for both families.
    socket =
        wanted.getAddress() instanceof Inet4Address ip && !ip.isAnyLocalAddress()
            ? ServerSocketChannel.open(StandardProtocolFamily.INET)
            : ServerSocketChannel.open();
    try {
      socket.setOption(StandardSocketOptions.SO_REUSEADDR, true).bind(wanted, BACKLOG);
      address = (InetSocketAddress) socket.getLocalAddress();
      var _ = loop.register(socket, SelectionKey.OP_ACCEPT, this);
    } catch (IOException | UnsupportedAddressTypeException e) {
      Sockets.close(socket);
      throw e instanceof IOException failure ? failure : new IOException("this JVM has no IPv6", e);
    }
  }

  public InetSocketAddress address() {
    return address;
  }

  @Override
  public void run() {
    try {
      SocketChannel accepted = socket.accept();
      if (accepted != null) {
        loop.onAccepted(accepted, listener);
      }
    } catch (IOException e) {
      loop.faults().onShortage(e);
      loop.schedule(ACCEPT_PAUSE, () -> setInterests(SelectionKey.OP_ACCEPT));
      setInterests(0);
    }
  }

  private void setInterests(int interests) {
    try {
      var _ = loop.register(socket, interests, this);
    } catch (IOException | CancelledKeyException closed) {
      // There is nothing more to accept.
    }
  }

  @Override
  public void closeNow() {
    Sockets.close(socket);
  }

  /** Frees the port. Accepted connections stay open. */
  public void close() {
    closeNow();
    loop.awaitRelease();
  }
}
