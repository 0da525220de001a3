package io.muster.transport.link;

import io.muster.transport.Frame;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;

/** Frames end to end on a stream of bytes, through a buffer each way. */
public abstract class StreamLink implements SocketLink {
  private static final int BUFFER_BYTES = 256 * 1024;
  private static final int MAX_FOOTPRINT = Frame.footprint(Frame.MAX_PAYLOAD_BYTES);

  private final MemorySegment outMemory = Arena.ofAuto().allocate(BUFFER_BYTES, 64);
  private final MemorySegment inMemory = Arena.ofAuto().allocate(BUFFER_BYTES, 64);

  /** From position to limit: committed, and not yet written to the stream. */
  private final ByteBuffer out = outMemory.asByteBuffer().limit(0);

  /** From {@code readOffset} to position: read from the stream, and not yet released. */
  private final ByteBuffer in = inMemory.asByteBuffer();

  private int readOffset;
  private int claimedBytes;
  private int peekedBytes;

  /** Writes as many of the bytes as the stream has room for. The buffer may be empty. */
  protected abstract void write(ByteBuffer bytes);

  /** Reads as many bytes as have come and fit. */
  protected abstract void read(ByteBuffer room);

  @Override
  public final boolean claim(int payloadBytes, Frame frame) {
    claimedBytes = Frame.footprint(payloadBytes);
    if (out.limit() + claimedBytes > BUFFER_BYTES && !flush()) {
      return false;
    }
    frame.pointAtRoom(outMemory, out.limit(), payloadBytes);
    return true;
  }

  @Override
  public final void commit() {
    out.limit(out.limit() + claimedBytes);
  }

  @Override
  public final boolean flush() {
    write(out);
    if (hasUnwritten()) {
      return false;
    }
    out.limit(0);
    return true;
  }

  protected final boolean hasUnwritten() {
    return out.hasRemaining();
  }

  @Override
  public final boolean peek(Frame frame) {
    if (hasWholeFrame(frame)) {
      return true;
    }
    if (readOffset == in.position() || readOffset > BUFFER_BYTES - MAX_FOOTPRINT) {
      in.limit(in.position()).position(readOffset).compact();
      readOffset = 0;
    }
    read(in);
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
  public final boolean isHighLatency() {
    return true;
  }
}
