package io.muster.transport;

import io.muster.core.DType;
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
 *   0  u8   type
 *   1  u8   detail    a point-to-point message's dtype, or a shipment's word
 *   2  u16  length    of the payload
 *   4  i32  counter   of frames on this link, so that a lost one cannot go unseen
 *   8  i64  group
 *  16  i32  round     in which a collective runs, or in which the group's messages began
 *  20  i32  sequence  of the collective, or of the message; it wraps around
 *  24  i64  key       the collective's fingerprint, or the message's tag
 * </pre>
 */
public final class Frame extends Span {
  public static final int HEADER_BYTES = 32;

  /** With this header and Aeron's, the largest frame takes exactly 32 KiB of a log. */
  public static final int MAX_PAYLOAD_BYTES = 32 * 1024 - 2 * HEADER_BYTES;

  private static final ValueLayout.OfShort SHORT =
      ValueLayout.JAVA_SHORT_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);
  private static final ValueLayout.OfInt INT =
      ValueLayout.JAVA_INT_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);
  private static final ValueLayout.OfLong LONG =
      ValueLayout.JAVA_LONG_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);

  private static final int TYPE = -HEADER_BYTES;
  private static final int DETAIL = 1 - HEADER_BYTES;
  private static final int LENGTH = 2 - HEADER_BYTES;
  private static final int COUNTER = 4 - HEADER_BYTES;
  private static final int GROUP = 8 - HEADER_BYTES;
  private static final int ROUND = 16 - HEADER_BYTES;
  private static final int SEQUENCE = 20 - HEADER_BYTES;
  private static final int KEY = 24 - HEADER_BYTES;

  private static final DType[] DTYPES = DType.values();

  /** Returns the bytes that a frame takes in a stream, where frames start on multiples of 32. */
  public static int footprint(int payloadBytes) {
    return (HEADER_BYTES + payloadBytes + 31) & -32;
  }

  /** Points at room for a frame that is about to be written. */
  public void pointAtRoom(MemorySegment buffer, long start, int payloadBytes) {
    point(buffer, start + HEADER_BYTES, payloadBytes);
  }

  /**
   * Points at a frame that a peer wrote, and checks its length against {@link #MAX_PAYLOAD_BYTES}.
   */
  public void pointAtFrame(MemorySegment buffer, long start) {
    int length = Short.toUnsignedInt(buffer.get(SHORT, start + HEADER_BYTES + LENGTH));
    if (length > MAX_PAYLOAD_BYTES) {
      throw new WireException("a frame of " + length + " bytes; the limit is " + MAX_PAYLOAD_BYTES);
    }
    pointAtRoom(buffer, start, length);
  }

  /** Copies another frame, header and all, into the buffer that this one points at. */
  void become(Frame other) {
    MemorySegment.copy(
        other.segment(),
        other.offset() - HEADER_BYTES,
        segment(),
        offset() - HEADER_BYTES,
        HEADER_BYTES + other.length());
    resize(other.length());
  }

  /** Writes the first eight bytes, and so clears the detail. */
  void stamp(FrameType type, int counter) {
    segment()
        .set(LONG, offset() + TYPE, type.ordinal() | (long) length() << 16 | (long) counter << 32);
  }

  /** Writes the fields that say which operation the frame belongs to. */
  void address(long group, int round, int sequence, long key) {
    segment().set(LONG, offset() + GROUP, group);
    segment().set(LONG, offset() + ROUND, Integer.toUnsignedLong(round) | (long) sequence << 32);
    segment().set(LONG, offset() + KEY, key);
  }

  public FrameType type() {
    return FrameType.of(Byte.toUnsignedInt(segment().get(ValueLayout.JAVA_BYTE, offset() + TYPE)));
  }

  public int detail() {
    return Byte.toUnsignedInt(segment().get(ValueLayout.JAVA_BYTE, offset() + DETAIL));
  }

  public void detail(int code) {
    segment().set(ValueLayout.JAVA_BYTE, offset() + DETAIL, (byte) code);
  }

  public DType dtype() {
    int code = detail();
    if (code >= DTYPES.length) {
      throw new WireException("unknown dtype " + code);
    }
    return DTYPES[code];
  }

  public void dtype(DType dtype) {
    detail(dtype.ordinal());
  }

  int counter() {
    return segment().get(INT, offset() + COUNTER);
  }

  long group() {
    return segment().get(LONG, offset() + GROUP);
  }

  public int round() {
    return segment().get(INT, offset() + ROUND);
  }

  public int sequence() {
    return segment().get(INT, offset() + SEQUENCE);
  }

  public long key() {
    return segment().get(LONG, offset() + KEY);
  }

  /** Reads a payload that is one number. */
  public long number() {
    if (length() != Long.BYTES) {
      throw new WireException(type() + " with " + length() + " bytes, not 8");
    }
    return segment().get(LONG, offset());
  }

  /** Writes a payload that is one number. */
  public void number(long value) {
    segment().set(LONG, offset(), value);
  }

  /** Reads one of a payload's numbers. Its length must have been checked. */
  public long numberAt(int index) {
    return segment().get(LONG, offset() + (long) index * Long.BYTES);
  }

  /** Writes a payload that is two numbers. */
  public void numbers(long first, long second) {
    segment().set(LONG, offset(), first);
    segment().set(LONG, offset() + Long.BYTES, second);
  }
}
