package io.muster.elastic;

import io.muster.transport.ControlSender;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/**
 * Notices that the members have made different calls for one collective. Such ranks may pick
 * algorithms in which they never exchange a frame, so a rank that has waited a while, or that
 * suspects a mismatch, announces its {@link CurrentCall} to all in a control message.
 *
 * <p>It only asks for a decision. The verdict comes from {@link MismatchCheck}, on the reports.
 */
public final class MismatchDetector {
  private static final long ANNOUNCE_AFTER_NS = TimeUnit.MILLISECONDS.toNanos(100);
  private static final long REPEAT_NS = TimeUnit.SECONDS.toNanos(1);

  private final ControlSender sender;

  /** The call that each peer has last announced, by incarnation. */
  private final Map<Long, CurrentCall> latest = new HashMap<>();

  /** The highest sequence number that any peer has announced. */
  private long highestSequence = -1;

  /** The last call in which a peer has said that it is unable to go on. */
  private CurrentCall lastUnable = new CurrentCall(0, -1, 0, true);

  /** The call that this rank has last announced. */
  private CurrentCall announced = new CurrentCall(0, -1, 0, false);

  private long announcedNs;

  public MismatchDetector(ControlSender sender) {
    this.sender = sender;
  }

  /** Takes a {@link MessageType#CURRENT_CALL} message from a member. */
  public void onMessage(long peer, Decoder message) {
    CurrentCall call = CurrentCall.decode(message);
    latest.put(peer, call);
    highestSequence = Math.max(highestSequence, call.sequence());
    if (call.unable()
        && (call.generation() > lastUnable.generation()
            || call.sequence() > lastUnable.sequence())) {
      lastUnable = call;
    }
  }

  /**
   * Returns whether a peer is unable to finish a collective of this round that this rank has
   * finished. Only a decision can end it there, and the peer will never hear this rank announce it.
   */
  public boolean hasLeftPeerBehind(int generation, long firstOfRound, long firstUnfinished) {
    return lastUnable.sequence() >= firstOfRound
        && lastUnable.sequence() < firstUnfinished
        && lastUnable.generation() == generation;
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

    int heard = 1;
    for (CurrentCall call : latest.values()) {
      if (call.isSameCollective(own)) {
        heard++;
        differs |= call.unable() || call.fingerprint() != own.fingerprint();
      }
    }
    boolean repeatIsDue = nowNs - announcedNs >= membership.intervalToAllNs(REPEAT_NS);
    if ((differs || waitedNs >= ANNOUNCE_AFTER_NS) && (!announced.equals(own) || repeatIsDue)) {
      announced = own;
      announcedNs = nowNs;
      Encoder message = own.encode(Encoder.of(MessageType.CURRENT_CALL));
      membership.members().values().forEach(member -> sender.send(member.incarnation(), message));
    }
    return differs && heard >= membership.members().size();
  }

  /**
   * Returns the members that have not announced a collective or a later one, and so seem not to
   * have called it. Until this rank has waited long enough to announce it, that is nobody.
   */
  public List<Integer> absent(Membership membership, long sequence) {
    if (announced.generation() != membership.generation() || announced.sequence() != sequence) {
      return List.of();
    }
    List<Integer> absent = new ArrayList<>();
    for (Map.Entry<Integer, PeerAddress> member : membership.members().entrySet()) {
      long peer = member.getValue().incarnation();
      CurrentCall call = latest.get(peer);
      boolean hasCalled =
          call != null
              && call.generation() >= membership.generation()
              && call.sequence() >= sequence;
      if (!hasCalled && peer != sender.self().incarnation()) {
        absent.add(member.getKey());
      }
    }
    return absent;
  }
}
