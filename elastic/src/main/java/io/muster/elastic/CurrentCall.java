package io.muster.elastic;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * The collective that a rank is waiting in, as its {@link MismatchDetector} announces it.
 *
 * @param round that of the rank's {@link Membership}. A decision may drop the rank whose call
 *     differed, or free the sequence number for another call, so only calls of one round compare.
 * @param fingerprint a hash of the call's signature
 * @param unable whether the rank knows that the members cannot all finish it, say because one has a
 *     bad argument
 */
public record CurrentCall(int round, long sequence, long fingerprint, boolean unable) {
  /** Returns whether the two are calls of one collective, whether they match or not. */
  boolean isSameCollective(CurrentCall other) {
    return round == other.round && sequence == other.sequence;
  }

  Encoder encode(Encoder out) {
    return out.putInt(round).putLong(sequence).putLong(fingerprint).putBoolean(unable);
  }

  static CurrentCall decode(Decoder in) {
    int round = in.getInt(0, Integer.MAX_VALUE);
    return new CurrentCall(round, in.getLong(), in.getLong(), in.getBoolean());
  }
}
