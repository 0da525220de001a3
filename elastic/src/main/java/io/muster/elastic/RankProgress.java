package io.muster.elastic;

import io.muster.transport.Frame;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Where a member stands. Having reported, it finishes no collective until the round is decided.
 *
 * @param firstUnfinished the first collective of this round that it has not finished
 * @param call null if it has not called that one yet
 * @param retainedResult of the one before, if it finished that in one round
 * @param throwsOnFailure whether its policy is to throw when a rank is lost
 * @param revocation that it asks for
 * @param activity what it is doing or last did, as the end of a sentence about it
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
public record RankProgress(
    long firstUnfinished,
    @Nullable PendingCall call,
    byte[] retainedResult,
    boolean throwsOnFailure,
    List<Candidate> candidates,
    @Nullable Revocation revocation,
    String activity) {
  void encode(Encoder out) {
    out.putLong(firstUnfinished).putBoolean(call != null);
    if (call != null) {
      call.encode(out);
    }
    out.putBytes(retainedResult).putBoolean(throwsOnFailure).putList(candidates, Candidate::encode);
    Revocation.encode(revocation, out);
    out.putString(activity);
  }

  static RankProgress decode(Decoder in) {
    return new RankProgress(
        in.getLong(),
        in.getBoolean() ? PendingCall.decode(in) : null,
        in.getBytes(Frame.MAX_PAYLOAD_BYTES),
        in.getBoolean(),
        in.getList(Candidate::decode),
        Revocation.decode(in),
        in.getString(Decoder.MAX_TEXT_BYTES));
  }
}
