package io.muster.elastic;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import org.jspecify.annotations.Nullable;

/**
 * Why a group refuses operations until it is resumed.
 *
 * @param depth how far below the root group the revoked group lies, which is this group or an
 *     ancestor. Only the revoked group's {@code resume()} ends the revocation.
 * @param message the text of the {@code RevokedException}
 */
public record Revocation(int depth, String message) {
  private static final int MAX_MESSAGE_CHARS = 2000;

  public Revocation {
    message = message.substring(0, Math.min(message.length(), MAX_MESSAGE_CHARS));
  }

  /** Returns whether it already revokes every group that the other one would. */
  public boolean covers(Revocation other) {
    return depth <= other.depth;
  }

  static Encoder encode(@Nullable Revocation revocation, Encoder out) {
    out.putBoolean(revocation != null);
    return revocation == null ? out : out.putInt(revocation.depth).putString(revocation.message);
  }

  static @Nullable Revocation decode(Decoder in) {
    return in.getBoolean()
        ? new Revocation(in.getInt(0, Integer.MAX_VALUE), in.getString(Decoder.MAX_TEXT_BYTES))
        : null;
  }
}
