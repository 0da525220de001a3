package io.muster.elastic;

import io.muster.core.CollectiveMismatchException;
import io.muster.core.MusterException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.RankFailedException;
import io.muster.transport.Frame;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * How a round ends. Collectives before the cut stand, with the old membership. The one at the cut
 * gets the verdict. Later ones run with the new membership.
 *
 * @param retainedResult of the collective before the cut, if that took one round: some member may
 *     lack its result
 * @param blamed the ranks that failed or were missing
 * @param revocation if the verdict is that
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
public record Decision(
    Membership membership,
    long firstUndecided,
    byte[] retainedResult,
    Verdict verdict,
    String message,
    List<Integer> blamed,
    List<Integer> admitted,
    @Nullable Revocation revocation) {
  /** What becomes of the collective at the cut. */
  public enum Verdict {
    /** It is undone, and runs with the new membership. */
    RERUN,
    /** It asked to admit ranks, and has succeeded. */
    ADMITTED,
    RANK_FAILED,
    MISMATCH,
    TIMED_OUT,
    /** It takes no turn, unless it is the {@code resume()}, which is run. */
    REVOKED
  }

  /** Returns the first collective that runs in the new round. */
  public long firstOfRound() {
    return verdict == Verdict.RERUN || verdict == Verdict.REVOKED
        ? firstUndecided
        : firstUndecided + 1;
  }

  /**
   * Returns what the collective at the cut throws, if it takes its turn and fails.
   *
   * @param subgroup the name of the group, unless it is the root group
   */
  public @Nullable MusterException failure(String subgroup) {
    String text = subgroup.isEmpty() ? message : "In " + subgroup + ": " + message;
    return switch (verdict) {
      case RERUN, ADMITTED, REVOKED -> null;
      case RANK_FAILED -> new RankFailedException(text, blamed);
      case MISMATCH -> new CollectiveMismatchException(text);
      case TIMED_OUT -> new OperationTimeoutException(text, blamed);
    };
  }

  Encoder encode(Encoder out) {
    membership.encode(out);
    out.putLong(firstUndecided)
        .putBytes(retainedResult)
        .putEnum(verdict)
        .putString(message)
        .putRanks(blamed)
        .putRanks(admitted);
    Revocation.encode(revocation, out);
    return out;
  }

  /** Reads a decision. */
  public static Decision decode(Decoder in) {
    return new Decision(
        Membership.decode(in),
        in.getLong(),
        in.getBytes(Frame.MAX_PAYLOAD_BYTES),
        in.getEnum(Verdict.class),
        in.getString(Decoder.MAX_TEXT_BYTES),
        in.getRanks(),
        in.getRanks(),
        Revocation.decode(in));
  }
}
