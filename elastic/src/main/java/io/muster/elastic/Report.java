package io.muster.elastic;

import io.muster.transport.Frame;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * Where one rank stands in one collective. A rank reports once, and then moves no further by
 * itself.
 *
 * @param call what it called, in words
 * @param awaited the rank it was waiting for
 * @param result the output of a finished one-round collective
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
public record Report(
    long sequence, Standing standing, long fingerprint, String call, int awaited, byte[] result) {
  /** How far a rank has come. */
  public enum Standing {
    ABSENT,
    CALLED,
    /** It has called, but cannot take part. */
    UNABLE,
    FINISHED
  }

  public static Report absent(long sequence) {
    return new Report(sequence, Standing.ABSENT, 0, "", 0, new byte[0]);
  }

  public static Report finished(long sequence, byte[] result) {
    return new Report(sequence, Standing.FINISHED, 0, "", 0, result);
  }

  Encoder encode(Encoder out) {
    return out.putLong(sequence)
        .putEnum(standing)
        .putLong(fingerprint)
        .putString(call)
        .putInt(awaited)
        .putBytes(result);
  }

  static Report decode(Decoder in) {
    return new Report(
        in.getLong(),
        in.getEnum(Standing.class),
        in.getLong(),
        in.getString(Decoder.MAX_TEXT_BYTES),
        in.getRank(),
        in.getBytes(Frame.MAX_PAYLOAD_BYTES));
  }
}
