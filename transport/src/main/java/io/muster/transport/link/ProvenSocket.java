package io.muster.transport.link;

import io.muster.transport.wire.SessionKeys;
import java.io.Closeable;
import java.io.IOException;
import java.nio.channels.ByteChannel;
import java.nio.channels.SocketChannel;

/**
 * A connection whose other end has proven the secret.
 *
 * @param channel in non-blocking mode. It is for selectors and options, and never read or written.
 * @param stream the connection's bytes: the channel itself, or TLS on it
 */
public record ProvenSocket(SocketChannel channel, ByteChannel stream, SessionKeys keys)
    implements Closeable {
  @Override
  public void close() throws IOException {
    channel.close();
  }
}
