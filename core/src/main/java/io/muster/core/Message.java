package io.muster.core;

import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** The envelope of a point-to-point message that was sent or received. */
public final class Message {
  private final int source;
  private final int tag;
  private final long count;

  /** Creates an envelope. Programs get theirs from a send or a receive. */
  public Message(int source, int tag, long count) {
    this.source = source;
    this.tag = tag;
    this.count = count;
  }

  /** Returns the rank that sent the message. */
  public int source() {
    return source;
  }

  /** Returns the tag it was sent with. */
  public int tag() {
    return tag;
  }

  /** Returns the number of elements sent, which may be fewer than the receiving tensor has. */
  public long count() {
    return count;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Message that
        && source == that.source
        && tag == that.tag
        && count == that.count;
  }

  @Override
  public int hashCode() {
    return Objects.hash(source, tag, count);
  }

  @Override
  public String toString() {
    return "Message[source=" + source + ", tag=" + tag + ", count=" + count + "]";
  }
}
