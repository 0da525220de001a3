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
 * @param policy what it wants to happen when a member is lost
 * @param depth that of the group, for the {@link Revocation} that its policy may call for
 * @param candidates the processes that have asked it to admit them
 * @param revocation the revocation that it asks for, if any
 * @param evictions the evictions that it asks for
 * @param activity what it is doing or last did, as the end of a sentence that starts with its rank
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
public record RankProgress(
    long firstUnfinished,
    @Nullable PendingCall call,
    byte[] retainedResult,
    LossPolicy policy,
    int depth,
    List<Candidate> candidates,
    @Nullable Revocation revocation,
    List<Eviction> evictions,
    String activity) {
  Encoder encode(Encoder out) {
    out.putLong(firstUnfinished).putBoolean(call != null);
    if (call != null) {
      call.encode(out);
    }
    out.putBytes(retainedResult)
        .putEnum(policy)
        .putInt(depth)
        .putList(candidates, Candidate::encode);
    return Revocation.encode(revocation, out)
        .putList(evictions, Eviction::encode)
        .putString(activity);
  }

  static RankProgress decode(Decoder in) {
    return new RankProgress(
        in.getLong(),
        in.getBoolean() ? PendingCall.decode(in) : null,
        in.getBytes(Frame.MAX_PAYLOAD_BYTES),
        in.getEnum(LossPolicy.class),
        in.getInt(0, Integer.MAX_VALUE),
        in.getList(Candidate::decode),
        Revocation.decode(in),
        in.getList(Eviction::decode),
        in.getString(Decoder.MAX_TEXT_BYTES));
  }
}
