package io.muster.elastic;

import io.muster.core.internal.Ranks;
import io.muster.transport.ControlSender;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/**
 * Notices that the members have made different calls for one collective. Such ranks may pick
 * algorithms in which they never exchange a frame, so a rank that has waited a while, or that
 * suspects a mismatch, announces its {@link CurrentCall} in a control message.
 *
 * <p>It tells only its {@linkplain Membership#neighboursOf neighbours}, which in a small group are
 * all. In a larger group an announcement also lists the <em>callers</em>, the members known to be
 * in that collective, and is repeated as that list grows. If the calls differ, then those of some
 * two neighbours do, and that news spreads the same way.
 *
 * <p>It only asks for a decision. The verdict comes from {@link MismatchCheck}, on the reports.
 */
public final class MismatchDetector {
  private static final long ANNOUNCE_AFTER_NS = TimeUnit.MILLISECONDS.toNanos(100);
  private static final long REPEAT_NS = TimeUnit.SECONDS.toNanos(1);

  /** How long the news of a call may take for each step between neighbours. */
  private static final long SPREAD_NS = TimeUnit.MILLISECONDS.toNanos(150);

  private record Announcement(CurrentCall call, BitSet callers) {}

  private final ControlSender sender;

  /** What each peer has last announced, by incarnation. */
  private final Map<Long, Announcement> latest = new HashMap<>();

  /** The highest sequence number that any peer has announced. */
  private long highestSequence = -1;

  /** The last call of which a peer has said that it cannot be finished. */
  private CurrentCall lastUnable = new CurrentCall(0, -1, 0, true);

  /** What this rank has last announced. */
  private Announcement announced = new Announcement(new CurrentCall(0, -1, 0, false), new BitSet());

  private long announcedNs;

  public MismatchDetector(ControlSender sender) {
    this.sender = sender;
  }

  /** Takes a {@link MessageType#CURRENT_CALL} message from a member. */
  public void onMessage(long peer, Decoder message) {
    CurrentCall call = CurrentCall.decode(message);
    latest.put(peer, new Announcement(call, message.getRankSet()));
    highestSequence = Math.max(highestSequence, call.sequence());
    if (call.unable()
        && (call.round() == lastUnable.round()
            ? call.sequence() > lastUnable.sequence()
            : call.round() > lastUnable.round())) {
      lastUnable = call;
    }
  }

  /**
   * Returns whether a peer is unable to finish a collective of this round that this rank has
   * finished. Only a decision can end it there, and the peer will never hear this rank announce it.
   */
  public boolean hasLeftPeerBehind(int round, long firstOfRound, long firstUnfinished) {
    return lastUnable.sequence() >= firstOfRound
        && lastUnable.sequence() < firstUnfinished
        && lastUnable.round() == round;
  }

  /** Forgets those who are no longer members. */
  public void keepOnly(Membership membership) {
    latest.keySet().removeIf(peer -> membership.rankOf(peer) < 0);
  }

  /** Returns whether a peer has announced this collective or a later one, or this rank should. */
  public boolean hasCauseToCompare(long sequence, long waitedNs) {
    return highestSequence >= sequence || waitedNs >= ANNOUNCE_AFTER_NS;
  }

  /**
   * Announces this rank's call if that is due. Returns whether all members have announced theirs,
   * and they differ.
   *
   * @param waitedNs for how long this rank has been in the call
   * @param sawMismatch whether a frame has come that does not fit the call
   */
  public boolean compare(
      Membership membership, CurrentCall own, long waitedNs, boolean sawMismatch, long nowNs) {
    boolean differs = own.unable() || sawMismatch;
    BitSet callers = new BitSet();
    callers.set(membership.rankOf(sender.self().incarnation()));
    for (Announcement theirs : latest.values()) {
      if (theirs.call.isSameCollective(own)) {
        callers.or(theirs.callers);
        differs |= theirs.call.unable() || theirs.call.fingerprint() != own.fingerprint();
      }
    }
    if (differs || waitedNs >= ANNOUNCE_AFTER_NS) {
      CurrentCall call = new CurrentCall(own.round(), own.sequence(), own.fingerprint(), differs);
      // The pauses grow with the wait, so that ranks that come one by one cause few messages.
      boolean hasNews = membership.neighbourSteps() > 1 && !callers.equals(announced.callers);
      long pauseNs = hasNews ? Math.min(waitedNs / 3, REPEAT_NS) : REPEAT_NS;
      if (!call.equals(announced.call) || nowNs - announcedNs >= pauseNs) {
        announce(membership, new Announcement(call, callers), nowNs);
      }
    }
    return differs && callers.cardinality() >= membership.members().size();
  }

  private void announce(Membership membership, Announcement next, long nowNs) {
    announced = next;
    announcedNs = nowNs;
    BitSet neighbours = membership.neighboursOf(membership.rankOf(sender.self().incarnation()));
    Encoder message =
        next.call.encode(Encoder.of(MessageType.CURRENT_CALL)).putRankSet(next.callers);
    neighbours.stream()
        .forEach(rank -> sender.send(membership.address(rank).incarnation(), message));
  }

  /** Returns how long after their calls the ranks that wait have heard of each other's. */
  public static long announcedWithinNs(Membership membership) {
    return membership.neighbourSteps() * SPREAD_NS;
  }

  /**
   * Returns the members that are not known to have called a collective or a later one. Until this
   * rank has waited long enough to announce it, that is nobody.
   */
  public List<Integer> absent(Membership membership, long sequence) {
    if (announced.call.round() < membership.generation() || announced.call.sequence() != sequence) {
      return List.of();
    }
    BitSet absent = Ranks.toBits(membership.members().keySet());
    absent.clear(membership.rankOf(sender.self().incarnation()));
    for (Announcement theirs : latest.values()) {
      if (theirs.call.round() >= membership.generation() && theirs.call.sequence() >= sequence) {
        absent.andNot(theirs.callers);
      }
    }
    return absent.stream().boxed().toList();
  }
}
