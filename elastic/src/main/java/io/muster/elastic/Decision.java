package io.muster.elastic;

import io.muster.core.CollectiveMismatchException;
import io.muster.core.MusterException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.RankFailedException;
import io.muster.transport.Frame;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;
import java.util.function.IntFunction;
import org.jspecify.annotations.Nullable;

/**
 * How a round ends. It divides the group's collectives at the first undecided one. Those before it
 * are committed, with the old membership. That one gets the verdict. Later ones run with the new
 * membership.
 *
 * @param membership the members of the next round
 * @param firstUndecided the sequence number of the first collective that no voter had finished
 * @param retainedResult the result of the last committed collective if that was single-phase, since
 *     some member may lack it; else empty
 * @param message the text of the exception that the verdict causes; else empty
 * @param blamed the ranks that failed or were missing
 * @param admitted the slots that this decision fills
 * @param evictions the members that it drops because a program has asked for that
 * @param revocation null unless the verdict is {@code REVOKED}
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
    List<Eviction> evictions,
    @Nullable Revocation revocation) {
  /** What becomes of the first undecided collective. */
  public enum Verdict {
    /** It is undone, and runs with the new membership. */
    RERUN,
    /** It asked to admit ranks, and has succeeded. */
    ADMITTED,
    /** It fails, because a member was lost and the policy is to throw. */
    RANK_FAILED,
    /** It fails, because the ranks' calls differ. */
    MISMATCH,
    /** It fails, because it has waited too long. */
    TIMED_OUT,
    /**
     * The group is revoked. The call uses up no sequence number, and runs only if it is {@code
     * resume()}. If the policy has revoked it for a lost member, any other call names that member.
     */
    REVOKED
  }

  private static final int MAX_MESSAGE_CHARS = 8000;

  public Decision {
    message = message.substring(0, Math.min(message.length(), MAX_MESSAGE_CHARS));
  }

  /** Returns the sequence number of the first collective that runs in the next round. */
  public long firstOfRound() {
    return verdict == Verdict.RERUN || verdict == Verdict.REVOKED
        ? firstUndecided
        : firstUndecided + 1;
  }

  /**
   * Returns what the first undecided collective throws, or null if the verdict is no failure of
   * that call.
   *
   * @param subgroup the name of the group, which is empty for the root group
   */
  public @Nullable MusterException failure(String subgroup) {
    String text = subgroup.isEmpty() ? message : "In " + subgroup + ": " + message;
    return switch (verdict) {
      case RERUN, ADMITTED -> null;
      case REVOKED -> blamed.isEmpty() ? null : new RankFailedException(text, blamed);
      case RANK_FAILED -> new RankFailedException(text, blamed);
      case MISMATCH -> new CollectiveMismatchException(text);
      case TIMED_OUT -> new OperationTimeoutException(text, blamed);
    };
  }

  /** Returns why the member in a slot is evicted, or the empty text if it is not. */
  public String evictionCause(int rank) {
    for (Eviction eviction : evictions) {
      if (eviction.rank() == rank) {
        return eviction.cause();
      }
    }
    return "";
  }

  /** Returns the {@link MessageType#DECISION} message that announces it to an old member. */
  Encoder toMessage() {
    return encode(Encoder.of(MessageType.DECISION).putInt(membership.round()));
  }

  /** Returns the {@link MessageType#WELCOME} message that announces it to a new member. */
  Encoder toWelcome() {
    return encode(Encoder.of(MessageType.WELCOME), membership.ranks());
  }

  /** Writes it for a member of the round that it ends, which has all but the new addresses. */
  Encoder encode(Encoder out) {
    return encode(out, admitted);
  }

  private Encoder encode(Encoder out, List<Integer> unknownRanks) {
    membership.encode(out, unknownRanks).putLong(firstUndecided).putBytes(retainedResult);
    out.putEnum(verdict).putString(message).putRanks(blamed).putRanks(admitted);
    out.putList(evictions, Eviction::encode);
    return Revocation.encode(revocation, out);
  }

  /** Reads a decision, given the members of the round that it ends. A welcome needs none. */
  public static Decision decode(Decoder in, IntFunction<@Nullable PeerAddress> oldMembers) {
    return new Decision(
        Membership.decode(in, oldMembers),
        in.getLong(),
        in.getBytes(Frame.MAX_PAYLOAD_BYTES),
        in.getEnum(Verdict.class),
        in.getString(Decoder.MAX_TEXT_BYTES),
        in.getRanks(),
        in.getRanks(),
        in.getList(Eviction::decode),
        Revocation.decode(in));
  }
}
