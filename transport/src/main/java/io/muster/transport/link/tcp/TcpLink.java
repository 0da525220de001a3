package io.muster.transport.link.tcp;

import io.muster.transport.link.Sockets;
import io.muster.transport.link.StreamLink;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;

/** Frames on a TCP stream. The caller polls the socket itself: a thread hand-off costs more. */
final class TcpLink extends StreamLink {
  private final SocketChannel socket;

  /** Whether the stream from the peer has ended. */
  private boolean ended;

  TcpLink(SocketChannel socket) {
    this.socket = socket;
  }

  @Override
  protected void write(ByteBuffer bytes) {
    try {
      if (bytes.hasRemaining()) {
        socket.write(bytes);
      }
    } catch (IOException peerGone) {
      // Reading finds that out, after what the peer sent before.
      bytes.position(bytes.limit());
    }
  }

  @Override
  protected void read(ByteBuffer room) {
    try {
      ended = ended || socket.read(room) < 0;
    } catch (IOException peerGone) {
      ended = true;
    }
  }

  @Override
  public String transport() {
    return TcpProvider.NAME;
  }

  @Override
  public boolean hasFramesInFlight() {
    return !ended;
  }

  @Override
  public boolean isDisconnected() {
    return ended;
  }

  @Override
  public SocketChannel socket() {
    return socket;
  }

  @Override
  public int interest() {
    return (ended ? 0 : SelectionKey.OP_READ) | (hasUnwritten() ? SelectionKey.OP_WRITE : 0);
  }

  @Override
  public void close() {
    Sockets.close(socket);
  }
}
