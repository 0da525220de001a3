package io.muster.transport.link;

import io.muster.transport.Frame;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;

/** Frames on a TCP stream. The caller polls the socket itself: a thread hand-off costs more. */
final class TcpLink implements SocketLink {
  private static final int BUFFER_BYTES = 256 * 1024;
  private static final int MAX_FOOTPRINT = Frame.footprint(Frame.MAX_PAYLOAD_BYTES);

  private final SocketChannel socket;
  private final MemorySegment outMemory = Arena.ofAuto().allocate(BUFFER_BYTES, 64);
  private final MemorySegment inMemory = Arena.ofAuto().allocate(BUFFER_BYTES, 64);

  /** From position to limit: committed, and not yet written to the socket. */
  private final ByteBuffer out = outMemory.asByteBuffer().limit(0);

  /** From {@code readOffset} to position: read from the socket, and not yet released. */
  private final ByteBuffer in = inMemory.asByteBuffer();

  private int readOffset;
  private int claimedBytes;
  private int peekedBytes;
  private boolean ended;

  TcpLink(SocketChannel socket) {
    this.socket = socket;
  }

  @Override
  public boolean claim(int payloadBytes, Frame frame) {
    claimedBytes = Frame.footprint(payloadBytes);
    if (out.limit() + claimedBytes > BUFFER_BYTES && !flush()) {
      return false;
    }
    frame.pointAtRoom(outMemory, out.limit(), payloadBytes);
    return true;
  }

  @Override
  public void commit() {
    out.limit(out.limit() + claimedBytes);
  }

  @Override
  public boolean flush() {
    try {
      if (out.hasRemaining()) {
        socket.write(out);
      }
    } catch (IOException peerGone) {
      // The control plane reports that. What the peer sent before may still be read.
      out.position(out.limit());
    }
    if (out.hasRemaining()) {
      return false;
    }
    out.limit(0);
    return true;
  }

  @Override
  public boolean peek(Frame frame) {
    return hasWholeFrame(frame) || (fill() && hasWholeFrame(frame));
  }

  private boolean hasWholeFrame(Frame frame) {
    int available = in.position() - readOffset;
    if (available < Frame.HEADER_BYTES) {
      return false;
    }
    frame.pointAtFrame(inMemory, readOffset);
    peekedBytes = Frame.footprint(frame.length());
    return available >= peekedBytes;
  }

  private boolean fill() {
    if (readOffset == in.position() || readOffset > BUFFER_BYTES - MAX_FOOTPRINT) {
      in.limit(in.position()).position(readOffset).compact();
      readOffset = 0;
    }
    int bytes;
    try {
      bytes = ended ? -1 : socket.read(in);
    } catch (IOException peerGone) {
      bytes = -1;
    }
    ended = bytes < 0;
    return bytes > 0;
  }

  @Override
  public void release() {
    readOffset += peekedBytes;
  }

  @Override
  public String transport() {
    return "tcp";
  }

  @Override
  public boolean hasFramesInFlight() {
    return !ended;
  }

  @Override
  public SocketChannel socket() {
    return socket;
  }

  @Override
  public int interest() {
    return (ended ? 0 : SelectionKey.OP_READ) | (out.hasRemaining() ? SelectionKey.OP_WRITE : 0);
  }

  @Override
  public void close() {
    Sockets.close(socket);
  }
}
