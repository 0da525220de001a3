package io.muster.elastic;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * What a rank has called, as far as the other ranks' calls must match it.
 *
 * @param fingerprint a hash of the call's signature, which is equal on all ranks if they agree
 * @param text the call as an error message shows it
 * @param sends the number of elements for each slot, in a call whose counts only pairs of ranks
 *     know; else empty
 * @param receives the number of elements from each slot, or empty if {@code sends} is
 */
public record CallDescription(
    long fingerprint, String text, List<Long> sends, List<Long> receives) {
  private static final int MAX_TEXT_CHARS = 400;

  public CallDescription {
    text = text.length() > MAX_TEXT_CHARS ? text.substring(0, MAX_TEXT_CHARS) + "..." : text;
  }

  Encoder encode(Encoder out) {
    return out.putLong(fingerprint).putString(text).putLongs(sends).putLongs(receives);
  }

  static CallDescription decode(Decoder in) {
    return new CallDescription(
        in.getLong(), in.getString(Decoder.MAX_TEXT_BYTES), in.getLongs(), in.getLongs());
  }
}
