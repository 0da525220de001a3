package io.muster.elastic;

import io.muster.transport.Frame;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A member's report in its {@link Promise}: how far it has come in the group's collectives. Having
 * reported, it finishes no collective until the round is decided.
 *
 * @param firstUnfinished the sequence number of the first collective of this round that it has not
 *     finished
 * @param call its call of that collective, or null if it has not made it yet
 * @param retainedResult the result of the collective before, if that was single-phase; else empty
 * @param throwsOnFailure whether its policy is to throw when a rank is lost
 * @param candidates the processes that have asked it to admit them
 * @param revocation the revocation that it asks for, if any
 * @param activity what it is doing or last did, as the end of a sentence that starts with its rank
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
  Encoder encode(Encoder out) {
    out.putLong(firstUnfinished).putBoolean(call != null);
    if (call != null) {
      call.encode(out);
    }
    out.putBytes(retainedResult).putBoolean(throwsOnFailure).putList(candidates, Candidate::encode);
    return Revocation.encode(revocation, out).putString(activity);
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
