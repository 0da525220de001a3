package io.muster.store;

import io.muster.formats.Payload;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Builds a payload by appending. Small parts are copied into buffers, and large ones are kept by
 * reference.
 */
final class PayloadBuilder {
  private static final int BUFFER_BYTES = 64 << 10;

  private final List<Payload> parts = new ArrayList<>();
  private ByteBuffer buffer = ByteBuffer.allocate(0);
  private long size;

  long size() {
    return size;
  }

  /** Adds the low bytes of a number, in little-endian order. */
  PayloadBuilder number(long bits, long bytes) {
    ByteBuffer room = room((int) bytes);
    for (int i = 0; i < bytes; i++) {
      room.put((byte) (bits >>> (i * Byte.SIZE)));
    }
    return this;
  }

  PayloadBuilder tag(int tag) {
    return number(tag, 1);
  }

  PayloadBuilder bytes(byte[] bytes) {
    return bytes(Payload.of(MemorySegment.ofArray(bytes)));
  }

  PayloadBuilder bytes(Payload bytes) {
    if (bytes.size() > BUFFER_BYTES / 2) {
      flush();
      parts.add(bytes);
      size += bytes.size();
    } else {
      int length = (int) bytes.size();
      ByteBuffer room = room(length);
      bytes.read(0, MemorySegment.ofBuffer(room).asSlice(0, length));
      room.position(room.position() + length);
    }
    return this;
  }

  private ByteBuffer room(int bytes) {
    if (buffer.remaining() < bytes) {
      flush();
      buffer = ByteBuffer.allocate(BUFFER_BYTES);
    }
    size += bytes;
    return buffer;
  }

  private void flush() {
    parts.add(Payload.of(MemorySegment.ofBuffer(buffer.slice(0, buffer.position()))));
    buffer = buffer.slice();
  }

  Payload toPayload() {
    flush();
    return Payload.join(parts);
  }
}
