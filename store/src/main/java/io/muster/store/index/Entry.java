package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * The index's record of one value.
 *
 * @param key its key or, in a published version, the tensor's name
 * @param metadataSize the length of a file's metadata, which follows the value in its blocks. It is
 *     zero except in the first value that was imported from that file
 * @param replicas how many copies there ought to be
 * @param copies the copies that exist, each on a node of its own
 */
public record Entry(
    String key,
    Kind kind,
    long size,
    int metadataSize,
    int replicas,
    boolean pinned,
    List<ReplicaRef> copies) {
  public static final int MAX_REPLICAS = 8;

  /** The longest key, in UTF-8. */
  public static final int MAX_KEY_BYTES = 1024;

  /** The most values in one request, and so the most tensors in a version. */
  public static final int MAX_BATCH = 100_000;

  /** What the bytes are. */
  public enum Kind {
    BYTES,
    TENSOR,
    ROWS,
    /** A tensor that had no dimensions in its file. It is stored with the shape {@code [1]}. */
    SCALAR;

    public boolean isTensor() {
      return this == TENSOR || this == SCALAR;
    }
  }

  /** Returns the bytes of each copy. */
  public long storedSize() {
    return size + metadataSize;
  }

  public Entry withPin(boolean now) {
    return new Entry(key, kind, size, metadataSize, replicas, now, copies);
  }

  public Entry withCopies(List<ReplicaRef> now) {
    return new Entry(key, kind, size, metadataSize, replicas, pinned, now);
  }

  void encode(Encoder out) {
    out.putString(key)
        .putEnum(kind)
        .putLong(size)
        .putInt(metadataSize)
        .putInt(replicas)
        .putBoolean(pinned)
        .putList(copies, ReplicaRef::encode);
  }

  static Entry decode(Decoder in) {
    return new Entry(
        decodeKey(in),
        in.getEnum(Kind.class),
        in.getLong(),
        in.getInt(0, Integer.MAX_VALUE),
        in.getInt(1, MAX_REPLICAS),
        in.getBoolean(),
        in.getList(ReplicaRef::decode));
  }

  static String decodeKey(Decoder in) {
    return in.getString(MAX_KEY_BYTES);
  }

  static List<Entry> decodeAll(Decoder in) {
    return in.getList(MAX_BATCH, Entry::decode);
  }
}
