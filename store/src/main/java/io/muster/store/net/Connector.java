package io.muster.store.net;

import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.WireException;
import java.io.EOFException;
import java.io.IOException;
import java.net.ConnectException;
import java.net.InetSocketAddress;
import java.net.SocketTimeoutException;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** Opens one connection to a port of a node, and authenticates both ends by the secret. */
final class Connector implements Connection.Listener {
  private final CompletableFuture<ProvenSocket> socket = new CompletableFuture<>();

  /** The connection while its handshake runs, kept so that a timeout can close it. */
  private volatile @Nullable Connection reached;

  /** Makes {@link #open} fail, now or when it is called. */
  void cancel() {
    socket.completeExceptionally(new IOException("it has left the store"));
  }

  /**
   * Waits for the connection. Throws {@link ConnectException} only if no node listens at the node's
   * address, which callers take as the node's death.
   */
  DataConnection open(EventLoop loop, InetSocketAddress address, Duration timeout)
      throws IOException {

    loop.dial(address, this);
    try {
      return new DataConnection(socket.orTimeout(timeout.toMillis(), TimeUnit.MILLISECONDS).join());
    } catch (CompletionException e) {
      Connection connection = reached;
      if (connection != null) {
        connection.close();
      }
      Throwable cause = requireNonNull(e.getCause());
      throw switch (cause) {
        case WireException.WrongSecret _,
            WireException.WrongVersion _,
            WireException.WrongEncryption _ ->
            throw new MusterException(
                "Cannot use the store's node at %s: %s."
                    .formatted(ConnectionPool.format(address), cause.getMessage()),
                cause);
        case WireException foreign -> new ConnectException(foreign.getMessage());

        case IOException failure -> failure;
        default -> new SocketTimeoutException("no answer");
      };
    }
  }

  @Override
  public void onReached(Connection connection) {
    reached = connection;
    if (socket.isCompletedExceptionally()) {
      connection.close();
    }
  }

  @Override
  public void onProven(Connection connection) {
    connection.detach(
        proven -> {
          if (!socket.complete(proven)) {
            Sockets.close(proven);
          }
        });
  }

  @Override
  public void onMessage(Connection connection, Decoder message) {
    throw new WireException("a message that nobody asked for");
  }

  @Override
  public void onClosed(Connection connection, @Nullable Throwable cause) {
    socket.completeExceptionally(cause != null ? cause : new EOFException("it hung up"));
  }
}
