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
 * How a round ends. Collectives before the cut stand, with the old roster. The one at the cut gets
 * the verdict. Later ones run with the new roster.
 *
 * @param result of the collective before the cut, if that took one round: some member may lack it
 * @param blamed the ranks that failed or were missing
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
public record Decision(
    Roster roster,
    long cut,
    byte[] result,
    Verdict verdict,
    String message,
    List<Integer> blamed,
    List<Integer> admitted) {
  /** What becomes of the collective at the cut. */
  public enum Verdict {
    /** It is undone, and runs with the new roster. */
    RERUN,
    /** It asked to admit ranks, and has succeeded. */
    ADMITTED,
    RANK_FAILED,
    MISMATCH,
    TIMED_OUT
  }

  /** Returns the first collective that runs in the new round. */
  public long floor() {
    return verdict == Verdict.RERUN ? cut : cut + 1;
  }

  /** Returns what the collective at the cut throws, if anything. */
  public @Nullable MusterException failure() {
    return switch (verdict) {
      case RERUN, ADMITTED -> null;
      case RANK_FAILED -> new RankFailedException(message, blamed);
      case MISMATCH -> new CollectiveMismatchException(message);
      case TIMED_OUT -> new OperationTimeoutException(message, blamed);
    };
  }

  Encoder encode(Encoder out) {
    roster.encode(out);
    return out.putLong(cut)
        .putBytes(result)
        .putEnum(verdict)
        .putString(message)
        .putRanks(blamed)
        .putRanks(admitted);
  }

  /** Reads a decision. */
  public static Decision decode(Decoder in) {
    return new Decision(
        Roster.decode(in),
        in.getLong(),
        in.getBytes(Frame.MAX_PAYLOAD_BYTES),
        in.getEnum(Verdict.class),
        in.getString(Decoder.MAX_TEXT_BYTES),
        in.getRanks(),
        in.getRanks());
  }
}
