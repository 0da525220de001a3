package io.muster.store.data;

import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.store.index.NodeInfo;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.WireException;
import java.io.EOFException;
import java.io.IOException;
import java.net.ConnectException;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** Opens one connection to a node's data port, and authenticates both ends by the secret. */
final class NodeConnector implements Connection.Listener {
  private final CompletableFuture<SocketChannel> socket = new CompletableFuture<>();

  /** The connection while its handshake runs, kept so that a timeout can close it. */
  private volatile @Nullable Connection reached;

  /** Makes {@link #open} fail, now or when it is called. */
  void cancel() {
    socket.completeExceptionally(new IOException("it has left the store"));
  }

  /**
   * Waits for the connection. Throws {@link ConnectException} only if nothing listens at the node's
   * address, which callers take as the node's death.
   */
  DataConnection open(EventLoop loop, NodeInfo node, Duration timeout) throws IOException {

    loop.dial(node.address(), this);
    try {
      return new DataConnection(
          socket.orTimeout(timeout.toMillis(), TimeUnit.MILLISECONDS).join(), timeout);
    } catch (CompletionException e) {
      Connection connection = reached;
      if (connection != null) {
        connection.close();
      }
      Throwable cause = requireNonNull(e.getCause());
      throw switch (cause) {
        case WireException.WrongSecret _, WireException.WrongVersion _ ->
            throw new MusterException(
                "Cannot use " + node + ": " + cause.getMessage() + ".", cause);
        case ConnectException unanswered when !EventLoop.isRefusal(unanswered) ->
            new IOException(unanswered);
        case IOException failure -> failure;
        default -> new IOException("no answer", cause);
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
        (channel, _) -> {
          if (!socket.complete(channel)) {
            Sockets.close(channel);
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
