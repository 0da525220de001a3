package io.muster.transport.wire;

import io.muster.core.internal.Ranks;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.UnknownHostException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.function.Function;

/** Reads what an {@link Encoder} wrote. Anything else is a {@link WireException}. */
public final class Decoder {
  /** The longest text in a message. */
  public static final int MAX_TEXT_BYTES = 1 << 16;

  private final ByteBuffer buffer;

  public Decoder(byte[] message) {
    buffer = ByteBuffer.wrap(message);
  }

  public <E extends Enum<E>> E getEnum(Class<E> type) {
    E[] values = type.getEnumConstants();
    return values[check(Byte.toUnsignedInt(need(1).get()), 0, values.length - 1)];
  }

  public boolean getBoolean() {
    return need(1).get() != 0;
  }

  /** Reads a number that must lie between the bounds, inclusive. */
  public int getInt(int min, int max) {
    return check(need(Integer.BYTES).getInt(), min, max);
  }

  public long getLong() {
    return need(Long.BYTES).getLong();
  }

  public byte[] getBytes(int limit) {
    byte[] bytes = new byte[getInt(0, Math.min(limit, buffer.remaining()))];
    need(bytes.length).get(bytes);
    return bytes;
  }

  public String getString(int limit) {
    return new String(getBytes(limit), StandardCharsets.UTF_8);
  }

  /** Reads a list of at most {@link Ranks#MAX_SIZE} items. */
  public <T> List<T> getList(Function<Decoder, T> get) {
    return getList(Ranks.MAX_SIZE, get);
  }

  public <T> List<T> getList(int limit, Function<Decoder, T> get) {
    List<T> items = new ArrayList<>();
    for (int left = getInt(0, limit); left > 0; left--) {
      items.add(get.apply(this));
    }
    return List.copyOf(items);
  }

  public int getRank() {
    return getInt(0, Ranks.MAX_SIZE - 1);
  }

  public List<Integer> getRanks() {
    return getList(Decoder::getRank);
  }

  public BitSet getRankSet() {
    return BitSet.valueOf(getBytes(Ranks.MAX_SIZE / Byte.SIZE));
  }

  public List<Long> getLongs() {
    return getList(Decoder::getLong);
  }

  private ByteBuffer need(int bytes) {
    if (buffer.remaining() < bytes) {
      throw new WireException("a message that ends too soon");
    }
    return buffer;
  }

  private static int check(int value, int min, int max) {
    if (value < min || value > max) {
      throw new WireException("the number %d where %d to %d is allowed".formatted(value, min, max));
    }
    return value;
  }

  /** Reads an address that was written as its bytes. */
  public InetAddress getAddress() {
    try {
      return InetAddress.getByAddress(getBytes(16));
    } catch (UnknownHostException e) {
      throw new WireException("an address that is neither IPv4 nor IPv6");
    }
  }

  public InetSocketAddress getSocketAddress() {
    return new InetSocketAddress(getAddress(), getInt(1, 65535));
  }
}
