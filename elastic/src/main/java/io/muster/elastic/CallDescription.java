package io.muster.elastic;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * What a rank has called, as far as others must agree with it.
 *
 * @param text for error messages
 * @param sends by slot, if it is a call whose counts only pairs of ranks know; else empty
 * @param receives likewise
 */
public record CallDescription(
    long fingerprint, String text, List<Long> sends, List<Long> receives) {
  private static final int MAX_TEXT_CHARS = 400;

  public CallDescription {
    text = text.length() > MAX_TEXT_CHARS ? text.substring(0, MAX_TEXT_CHARS) + "..." : text;
  }

  void encode(Encoder out) {
    out.putLong(fingerprint).putString(text).putLongs(sends).putLongs(receives);
  }

  static CallDescription decode(Decoder in) {
    return new CallDescription(
        in.getLong(), in.getString(Decoder.MAX_TEXT_BYTES), in.getLongs(), in.getLongs());
  }
}
