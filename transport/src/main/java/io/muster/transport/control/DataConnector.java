package io.muster.transport.control;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.SessionKeys;
import io.muster.transport.wire.WireException;
import java.net.InetSocketAddress;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** Dials the socket of a data link: again, if the peer or the network was only slow. */
public final class DataConnector implements Connection.Listener {
  /** Is called once, on the event loop. */
  public interface Listener {
    void onSocket(SocketChannel socket, SessionKeys session);

    void onFailed(String reason);
  }

  private static final int MAX_ATTEMPTS = 20;
  private static final Duration PAUSE = Duration.ofMillis(250);

  private final EventLoop loop;
  private final InetSocketAddress address;
  private final Hello hello;
  private final Listener listener;
  private int attempts;

  DataConnector(EventLoop loop, InetSocketAddress address, Hello hello, Listener listener) {
    this.loop = loop;
    this.address = address;
    this.hello = hello;
    this.listener = listener;
  }

  void dial() {
    attempts++;
    loop.dial(address, this);
  }

  @Override
  public void onProven(Connection connection) {
    connection.send(hello.encode());
    connection.detach(listener::onSocket);
  }

  @Override
  public void onMessage(Connection connection, Decoder message) {
    throw new WireException("a message that nobody asked for");
  }

  @Override
  public void onClosed(Connection connection, @Nullable Throwable cause) {
    if (connection.isProven()) {
      return; // Whoever has the socket finds it closed.
    }
    if (attempts < MAX_ATTEMPTS && !EventLoop.isRefusal(cause)) {
      loop.schedule(PAUSE, this::dial);
    } else {
      listener.onFailed(cause == null ? "the peer hung up" : String.valueOf(cause.getMessage()));
    }
  }
}
