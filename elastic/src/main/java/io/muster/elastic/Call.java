package io.muster.elastic;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * A rank's call of a collective that has not ended.
 *
 * @param words what was called, for error messages
 * @param unable whether the rank cannot take part, say for a bad argument
 * @param ripe whether only an admission is left to do
 * @param awaited the ranks it is waiting for
 */
public record Call(
    long fingerprint,
    String words,
    boolean unable,
    boolean overdue,
    Admission admission,
    boolean ripe,
    List<Integer> awaited) {
  private static final int MAX_WORDS_CHARS = 400;

  public Call {
    words = words.length() > MAX_WORDS_CHARS ? words.substring(0, MAX_WORDS_CHARS) + "..." : words;
  }

  void encode(Encoder out) {
    out.putLong(fingerprint).putString(words).putBoolean(unable).putBoolean(overdue);
    admission.encode(out);
    out.putBoolean(ripe).putRanks(awaited);
  }

  static Call decode(Decoder in) {
    return new Call(
        in.getLong(),
        in.getString(Decoder.MAX_TEXT_BYTES),
        in.getBoolean(),
        in.getBoolean(),
        Admission.decode(in),
        in.getBoolean(),
        in.getRanks());
  }
}
