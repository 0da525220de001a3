package io.muster.elastic;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * The collective that a rank is waiting in, as its {@link MismatchDetector} announces it.
 *
 * @param generation that of the rank's {@link Membership}. A revocation frees a sequence number for
 *     another call, so the number alone does not identify a collective.
 * @param fingerprint a hash of the call's signature
 * @param unable whether the rank cannot take part, say because of a bad argument
 */
public record CurrentCall(int generation, long sequence, long fingerprint, boolean unable) {
  /** Returns whether the two are calls of one collective, whether they match or not. */
  boolean isSameCollective(CurrentCall other) {
    return generation == other.generation && sequence == other.sequence;
  }

  Encoder encode(Encoder out) {
    return out.putInt(generation).putLong(sequence).putLong(fingerprint).putBoolean(unable);
  }

  static CurrentCall decode(Decoder in) {
    int generation = in.getInt(0, Integer.MAX_VALUE);
    return new CurrentCall(generation, in.getLong(), in.getLong(), in.getBoolean());
  }
}
