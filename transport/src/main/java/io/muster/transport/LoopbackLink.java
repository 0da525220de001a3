package io.muster.transport;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** A link within one thread. A rank's messages to itself take one, so they need no other code. */
public final class LoopbackLink implements Link {
  private static final int CAPACITY_BYTES = 2 * Frame.footprint(Frame.MAX_PAYLOAD_BYTES);

  private final MemorySegment buffer = Arena.ofAuto().allocate(CAPACITY_BYTES, 64);
  private int head;
  private int tail;
  private int claimedBytes;
  private int peekedBytes;

  /** Returns a link that sends into one of these and receives from another. */
  public static Link joining(LoopbackLink out, LoopbackLink in) {
    return new Link() {
      @Override
      public boolean claim(int payloadBytes, Frame frame) {
        return out.claim(payloadBytes, frame);
      }

      @Override
      public void commit() {
        out.commit();
      }

      @Override
      public boolean peek(Frame frame) {
        return in.peek(frame);
      }

      @Override
      public void release() {
        in.release();
      }

      @Override
      public boolean flush() {
        return true;
      }
    };
  }

  @Override
  public boolean claim(int payloadBytes, Frame frame) {
    claimedBytes = Frame.footprint(payloadBytes);
    if (tail + claimedBytes > CAPACITY_BYTES) {
      return false;
    }
    frame.pointAtRoom(buffer, tail, payloadBytes);
    return true;
  }

  @Override
  public void commit() {
    tail += claimedBytes;
  }

  @Override
  public boolean peek(Frame frame) {
    if (head == tail) {
      return false;
    }
    frame.pointAtFrame(buffer, head);
    peekedBytes = Frame.footprint(frame.length());
    return true;
  }

  @Override
  public void release() {
    head += peekedBytes;
    if (head == tail) {
      head = 0;
      tail = 0;
    }
  }

  @Override
  public boolean flush() {
    return true;
  }

  @Override
  public boolean sharesHost() {
    return true;
  }
}
