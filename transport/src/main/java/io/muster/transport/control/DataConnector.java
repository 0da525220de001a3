package io.muster.transport.control;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.SessionKeys;
import io.muster.transport.wire.WireException;
import java.net.InetSocketAddress;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Dials the socket of a data link, and tries again if the peer or the network was only slow. */
final class DataConnector implements Connection.Listener {

  private static final int MAX_ATTEMPTS = 20;
  private static final Duration PAUSE = Duration.ofMillis(250);

  private final EventLoop loop;
  private final InetSocketAddress address;
  private final Hello hello;
  private final BiConsumer<SocketChannel, SessionKeys> onSocket;
  private final Consumer<String> onFailed;
  private int attempts;

  DataConnector(
      EventLoop loop,
      InetSocketAddress address,
      Hello hello,
      BiConsumer<SocketChannel, SessionKeys> onSocket,
      Consumer<String> onFailed) {
    this.loop = loop;
    this.address = address;
    this.hello = hello;
    this.onSocket = onSocket;
    this.onFailed = onFailed;
  }

  void dial() {
    attempts++;
    loop.dial(address, this);
  }

  @Override
  public void onProven(Connection connection) {
    connection.send(hello.encode());
    connection.detach(onSocket);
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
      onFailed.accept(cause == null ? "the peer hung up" : String.valueOf(cause.getMessage()));
    }
  }
}
