package io.muster.transport;

import io.muster.transport.wire.WireException;

/**
 * Names some exported bytes. Only the {@link RemoteMemory} of its kind knows what its words mean.
 * The object is reused for the next export.
 *
 * <p>On the wire it is one word with the length and, in its lowest byte, the kind, and then its own
 * words.
 */
public final class RemoteKey {
  public static final int MAX_WORDS = 15;

  private static final RemoteMemory.Kind[] KINDS = RemoteMemory.Kind.values();

  private final long[] words = new long[MAX_WORDS];
  private RemoteMemory.Kind kind = RemoteMemory.Kind.MAPPED;
  private long byteSize;
  private int count;

  /** Starts a new key, with its first word. */
  public void set(RemoteMemory.Kind kind, long byteSize, long word) {
    this.kind = kind;
    this.byteSize = byteSize;
    count = 0;
    add(word);
  }

  public void add(long word) {
    words[count++] = word;
  }

  public RemoteMemory.Kind kind() {
    return kind;
  }

  /** Returns how many bytes it names. */
  public long byteSize() {
    return byteSize;
  }

  public long word(int index) {
    return words[index];
  }

  /** Returns the length of a payload that is this key. */
  public int payloadBytes() {
    return (1 + count) * Long.BYTES;
  }

  public void writeTo(Frame frame) {
    frame.word(0, byteSize << Byte.SIZE | kind.ordinal());
    for (int i = 0; i < count; i++) {
      frame.word(1 + i, words[i]);
    }
  }

  public void readFrom(Frame frame) {
    int length = frame.length() / Long.BYTES - 1;
    long first = length < 1 || length > MAX_WORDS ? -1 : frame.word(0);
    if (first >> Byte.SIZE <= 0 || (first & 0xff) >= KINDS.length) {
      throw new WireException("a malformed reference of " + frame.length() + " bytes");
    }
    set(KINDS[(int) first & 0xff], first >> Byte.SIZE, frame.word(1));
    while (count < length) {
      add(frame.word(1 + count));
    }
  }
}
