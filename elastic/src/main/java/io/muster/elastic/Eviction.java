package io.muster.elastic;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * A program's wish that a member be dropped, though it may be alive and well.
 *
 * @param cause who has asked and why, as what follows "rank N" in a sentence about it
 */
public record Eviction(int rank, String cause) {
  /** The most evictions in one report or decision, which must fit in a message. Others wait. */
  public static final int MAX_PER_ROUND = 256;

  void encode(Encoder out) {
    out.putInt(rank).putString(cause);
  }

  static Eviction decode(Decoder in) {
    return new Eviction(in.getRank(), in.getString(Decoder.MAX_TEXT_BYTES));
  }
}
