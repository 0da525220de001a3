package io.muster.transport;

import io.muster.core.memory.BufferPool;
import java.lang.foreign.MemorySegment;

/** A link within one thread. A rank's messages to itself take one, so they need no other code. */
public final class LoopbackLink implements Link {
  private static final int CAPACITY_BYTES = 2 * Frame.footprint(Frame.MAX_PAYLOAD_BYTES);

  /** Frames end to end, from {@code head} to {@code tail}. It starts over whenever it is empty. */
  private static final class Buffer {
    final MemorySegment memory;
    int head;
    int tail;

    Buffer(MemorySegment memory) {
      this.memory = memory;
    }
  }

  private final Buffer out;
  private final Buffer in;
  private int claimedBytes;
  private int peekedBytes;

  /** Creates a link that receives what it sends. */
  public LoopbackLink(BufferPool buffers) {
    out = new Buffer(buffers.take(CAPACITY_BYTES));
    in = out;
  }

  private LoopbackLink(Buffer out, Buffer in) {
    this.out = out;
    this.in = in;
  }

  /** Returns a link that sends into one of these and receives from another. */
  public static Link joining(LoopbackLink out, LoopbackLink in) {
    return new LoopbackLink(out.out, in.in);
  }

  @Override
  public boolean claim(int payloadBytes, Frame frame) {
    claimedBytes = Frame.footprint(payloadBytes);
    if (out.tail + claimedBytes > CAPACITY_BYTES) {
      return false;
    }
    frame.pointAtRoom(out.memory, out.tail, payloadBytes);
    return true;
  }

  @Override
  public void commit() {
    out.tail += claimedBytes;
  }

  @Override
  public boolean peek(Frame frame) {
    if (in.head == in.tail) {
      return false;
    }
    frame.pointAtFrame(in.memory, in.head);
    peekedBytes = Frame.footprint(frame.length());
    return true;
  }

  @Override
  public void release() {
    in.head += peekedBytes;
    if (in.head == in.tail) {
      in.head = 0;
      in.tail = 0;
    }
  }

  @Override
  public boolean flush() {
    return true;
  }

  @Override
  public boolean sharesHost() {
    return in == out;
  }
}
