package io.muster.transport;

import static io.muster.core.memory.Segments.offHeap;

import io.muster.core.memory.Span;
import io.muster.transport.wire.WireException;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;

/**
 * A frame, in place in a link's buffer. As a {@link Span} it is the payload; the header lies just
 * before it, in little-endian order:
 *
 * <pre>
 *   0  u8   type      the top bit marks a pushed frame; the rest is a code of the layer above
 *   1  u8   detail    free for the layer above
 *   2  u16  length    of the payload
 *   4  i32  counter   of frames on this link, so that a lost one cannot go unseen
 *   8  i64  group     selects the lane
 *  16  i32  round     of a pulled frame, or the generation of a pushed one; see {@link Lane}
 *  20  i32  sequence  of the collective, or of the message; it wraps around
 *  24  i64  key       the collective's fingerprint, or the message's tag
 * </pre>
 */
public final class Frame extends Span {
  public static final int HEADER_BYTES = 32;

  /** The longest payload. With a link's 64 bytes of headers, it takes exactly 32 KiB. */
  public static final int MAX_PAYLOAD_BYTES = 32 * 1024 - 64;

  /** The bit of the type byte that marks a pushed frame. */
  static final int PUSHED = 0x80;

  /** The type byte of a link's own acknowledgement. No layer above uses this code. */
  private static final int ACKNOWLEDGEMENT = 0x7f;

  private static final ValueLayout.OfLong LONG =
      ValueLayout.JAVA_LONG_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);

  // A copy of the header. It is read from the buffer once, and written to it only just before the
  // frame is sent, because the peer may be polling that cache line.
  private int type;
  private int detail;
  private int counter;
  private long group;
  private int round;
  private int sequence;
  private long key;

  /** Returns the bytes that a frame takes in a stream, where frames start on multiples of 32. */
  public static int footprint(int payloadBytes) {
    return (HEADER_BYTES + payloadBytes + 31) & -32;
  }

  /** Points at room, off the heap, for a frame that is about to be written. */
  public void pointAtRoom(MemorySegment buffer, long start, int payloadBytes) {
    point(buffer, start + HEADER_BYTES, payloadBytes);
  }

  /**
   * Points at a frame that a peer wrote, and checks its length against {@link #MAX_PAYLOAD_BYTES}.
   */
  public void pointAtFrame(MemorySegment buffer, long start) {
    long first = offHeap(buffer).get(LONG, start);
    int length = (char) (first >>> 16);
    if (length > MAX_PAYLOAD_BYTES) {
      throw new WireException("a frame of " + length + " bytes; the limit is " + MAX_PAYLOAD_BYTES);
    }
    pointAtRoom(buffer, start, length);
    type = (int) first & 0xff;
    detail = (int) (first >>> 8) & 0xff;
    counter = (int) (first >>> 32);
    long third = offHeap(buffer).get(LONG, start + 16);
    setOperation(
        offHeap(buffer).get(LONG, start + 8),
        (int) third,
        (int) (third >>> 32),
        offHeap(buffer).get(LONG, start + 24));
  }

  /** Writes the header of a frame that has been filled. */
  void writeHeader() {
    MemorySegment buffer = offHeap(segment());
    long start = offset() - HEADER_BYTES;
    buffer.set(
        LONG, start, type | (long) detail << 8 | (long) length() << 16 | (long) counter << 32);
    buffer.set(LONG, start + 8, group);
    buffer.set(LONG, start + 16, Integer.toUnsignedLong(round) | (long) sequence << 32);
    buffer.set(LONG, start + 24, key);
  }

  /** Makes an empty frame a link's acknowledgement of so many bytes. It reaches no lane. */
  public void writeAcknowledgement(long receivedBytes) {
    beginHeader(ACKNOWLEDGEMENT, 0);
    setOperation(0, 0, 0, receivedBytes);
    writeHeader();
  }

  /** Returns whether it is a link's acknowledgement, of as many bytes as the key says. */
  public boolean isAcknowledgement() {
    return type == ACKNOWLEDGEMENT;
  }

  /** Copies another frame, header and payload, into the buffer that this one points at. */
  void copyFrame(Frame other) {
    resize(other.length()).copyFrom(other.segment(), other.offset());
    beginHeader(other.type, other.counter);
    setOperation(other.group, other.round, other.sequence, other.key);
    detail = other.detail;
  }

  /** Begins the header of a frame that is to be sent, with a detail of zero. */
  void beginHeader(int type, int counter) {
    this.type = type;
    this.counter = counter;
    detail = 0;
  }

  /** Says which operation the frame belongs to. */
  void setOperation(long group, int round, int sequence, long key) {
    this.group = group;
    this.round = round;
    this.sequence = sequence;
    this.key = key;
  }

  /** Returns whether the frame is pushed to its lane's receiver, rather than pulled. */
  public boolean isPushed() {
    return (type & PUSHED) != 0;
  }

  /**
   * Returns the code that the layer above gave the frame. Each class of frame has its own codes.
   */
  public int type() {
    return type & ~PUSHED;
  }

  public int detail() {
    return detail;
  }

  public void detail(int code) {
    detail = code;
  }

  int counter() {
    return counter;
  }

  long group() {
    return group;
  }

  public int round() {
    return round;
  }

  public int sequence() {
    return sequence;
  }

  public long key() {
    return key;
  }

  /** Reads a payload that is one number. */
  public long number() {
    if (length() != Long.BYTES) {
      throw new WireException("a frame of " + length() + " bytes where a number was due");
    }
    return word(0);
  }

  long word(int index) {
    return offHeap(segment()).get(LONG, offset() + (long) index * Long.BYTES);
  }

  void word(int index, long value) {
    offHeap(segment()).set(LONG, offset() + (long) index * Long.BYTES, value);
  }

  /** Writes a payload that is one number. */
  public void number(long value) {
    word(0, value);
  }
}
