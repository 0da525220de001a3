package io.muster.transport.control;

import io.muster.transport.link.ProvenSocket;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.WireException;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Dials one socket for a data link, and takes it out of the event loop. */
record DataConnector(Hello hello, Consumer<ProvenSocket> onSocket, Consumer<String> onFailed)
    implements Connection.Listener {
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
    onFailed.accept(cause == null ? "the peer hung up" : String.valueOf(cause.getMessage()));
  }
}
