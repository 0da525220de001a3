package io.muster.transport.wire;

import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collection;
import java.util.function.BiConsumer;

/** Builds a control message, in big-endian order. */
public final class Encoder {
  private ByteBuffer buffer = ByteBuffer.allocate(128);

  /** Starts a message with its kind. */
  public static Encoder of(Enum<?> kind) {
    return new Encoder().putEnum(kind);
  }

  public Encoder putEnum(Enum<?> value) {
    room(1).put((byte) value.ordinal());
    return this;
  }

  public Encoder putBoolean(boolean value) {
    room(1).put((byte) (value ? 1 : 0));
    return this;
  }

  public Encoder putInt(int value) {
    room(Integer.BYTES).putInt(value);
    return this;
  }

  public Encoder putLong(long value) {
    room(Long.BYTES).putLong(value);
    return this;
  }

  public Encoder putBytes(byte[] value) {
    putInt(value.length).room(value.length).put(value);
    return this;
  }

  public Encoder putString(String value) {
    return putBytes(value.getBytes(StandardCharsets.UTF_8));
  }

  /** Writes a count, then has {@code put} write each item. */
  public <T> Encoder putList(Collection<T> items, BiConsumer<T, Encoder> put) {
    putInt(items.size());
    items.forEach(item -> put.accept(item, this));
    return this;
  }

  /** Writes an IP address and a port. */
  public Encoder putSocketAddress(InetSocketAddress address) {
    return putBytes(address.getAddress().getAddress()).putInt(address.getPort());
  }

  public Encoder putRanks(Collection<Integer> ranks) {
    return putList(ranks, (rank, out) -> out.putInt(rank));
  }

  /** Writes a set of ranks, in one bit for each slot. */
  public Encoder putRankSet(BitSet ranks) {
    return putBytes(ranks.toByteArray());
  }

  public Encoder putLongs(Collection<Long> values) {
    return putList(values, (value, out) -> out.putLong(value));
  }

  /** Writes all of another message. */
  public Encoder append(Encoder rest) {
    room(rest.buffer.position()).put(rest.buffer.array(), 0, rest.buffer.position());
    return this;
  }

  public byte[] toByteArray() {
    return Arrays.copyOf(buffer.array(), buffer.position());
  }

  private ByteBuffer room(int bytes) {
    if (buffer.remaining() < bytes) {
      buffer = ByteBuffer.allocate(2 * (buffer.position() + bytes)).put(buffer.flip());
    }
    return buffer;
  }
}
