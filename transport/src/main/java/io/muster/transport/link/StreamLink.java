package io.muster.transport.link;

import io.muster.transport.Frame;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;

/** Frames end to end on a stream of bytes, through a buffer each way. */
public abstract class StreamLink implements SocketLink {
  private static final int IN_BYTES = 256 * 1024;
  private static final int MAX_FOOTPRINT = Frame.footprint(Frame.MAX_PAYLOAD_BYTES);

  private final Arena arena = Arena.ofShared();
  private final MemorySegment inMemory = arena.allocate(IN_BYTES, 64);

  protected final SendBuffer out = new SendBuffer(arena);

  /** From {@code readOffset} to position: read from the stream, and not yet released. */
  protected final ByteBuffer in = inMemory.asByteBuffer();

  /** How much of the peer's stream has been put in {@link #in}. */
  protected long receivedBytes;

  private int readOffset;
  private int claimedPayloadBytes;
  private int peekedBytes;

  /** Tries to make room in {@link #out} for the longest frame, and returns whether it did. */
  protected abstract boolean makeRoom();

  /** Reads as many bytes into {@link #in} as have come and fit. */
  protected abstract void read();

  @Override
  public final boolean claim(int payloadBytes, Frame frame) {
    claimedPayloadBytes = payloadBytes;
    return out.claim(payloadBytes, frame) || (makeRoom() && out.claim(payloadBytes, frame));
  }

  @Override
  public final void commit() {
    out.commit(claimedPayloadBytes);
  }

  @Override
  public boolean peek(Frame frame) {
    if (hasWholeFrame(frame)) {
      return true;
    }
    if (readOffset == in.position() || readOffset > IN_BYTES - MAX_FOOTPRINT) {
      in.limit(in.position()).position(readOffset).compact();
      readOffset = 0;
    }
    read();
    return hasWholeFrame(frame);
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

  @Override
  public final void release() {
    readOffset += peekedBytes;
  }

  @Override
  public final long firstMissing(long peersWrittenBytes) {
    return in.hasRemaining() && receivedBytes < peersWrittenBytes ? receivedBytes : -1;
  }

  @Override
  public final boolean isHighLatency() {
    return true;
  }

  @Override
  public void close() {
    arena.close();
  }
}
