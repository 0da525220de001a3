package io.muster.elastic;

import io.muster.transport.Frame;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Where a member stands. Having reported, it finishes no collective until the round is decided.
 *
 * @param position the first collective of this round that it has not finished
 * @param call null if it has not called that one yet
 * @param result of the one before, if it finished that in one round
 * @param throwsOnFailure whether its policy is to throw when a rank is lost
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
public record Report(
    long position,
    @Nullable Call call,
    byte[] result,
    boolean throwsOnFailure,
    List<Candidate> candidates) {
  void encode(Encoder out) {
    out.putLong(position).putBoolean(call != null);
    if (call != null) {
      call.encode(out);
    }
    out.putBytes(result).putBoolean(throwsOnFailure).putList(candidates, Candidate::encode);
  }

  static Report decode(Decoder in) {
    return new Report(
        in.getLong(),
        in.getBoolean() ? Call.decode(in) : null,
        in.getBytes(Frame.MAX_PAYLOAD_BYTES),
        in.getBoolean(),
        in.getList(Candidate::decode));
  }
}
