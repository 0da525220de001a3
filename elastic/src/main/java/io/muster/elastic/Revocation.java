package io.muster.elastic;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import org.jspecify.annotations.Nullable;

/**
 * Why a group refuses operations until it is resumed.
 *
 * @param depth of the group that was revoked, which is this one or an ancestor; the root group's is
 *     zero. Only that group's {@code resume()} ends the revocation.
 */
public record Revocation(int depth, String message) {
  private static final int MAX_MESSAGE_CHARS = 2000;

  public Revocation {
    message = message.substring(0, Math.min(message.length(), MAX_MESSAGE_CHARS));
  }

  /** Returns whether it leaves nothing for another to do. */
  public boolean covers(Revocation other) {
    return depth <= other.depth;
  }

  static void encode(@Nullable Revocation revocation, Encoder out) {
    out.putBoolean(revocation != null);
    if (revocation != null) {
      out.putInt(revocation.depth).putString(revocation.message);
    }
  }

  static @Nullable Revocation decode(Decoder in) {
    return in.getBoolean()
        ? new Revocation(in.getInt(0, Integer.MAX_VALUE), in.getString(Decoder.MAX_TEXT_BYTES))
        : null;
  }
}
