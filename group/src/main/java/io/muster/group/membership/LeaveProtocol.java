package io.muster.group.membership;

import io.muster.core.MusterException;
import io.muster.core.internal.Operation;
import io.muster.elastic.Agreement;
import io.muster.elastic.MessageType;
import io.muster.group.peers.GroupLanes;
import io.muster.transport.ControlSender;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Encoder;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * How this rank leaves one group in good order. {@link LeavingPeers} is the other members' side.
 *
 * <p>Invariant: the rank goes on voting until every live member has read its last frame and is past
 * its last collective. It may be the only one who can show that this collective was committed. It
 * does not wait for ever, so if that takes a failure timeout it asks for a decision, which commits
 * the collective on all.
 */
public final class LeaveProtocol {
  /** The group that this rank leaves. */
  public interface Host {
    /**
     * Closes the group's point-to-point side if its sends have been received, or are overdue.
     * Returns whether it did.
     */
    boolean finishSends(boolean overdue);

    /** Asks for the round to be decided. */
    void requestDecision(long nowNs);

    /** Returns the other members that are not known to be lost. */
    List<PeerAddress> livePeers();

    /**
     * Stops the group if this rank need not stay any longer, and returns whether it did.
     *
     * @param needed whether some live member has not acknowledged the leave
     */
    boolean stopIfDone(boolean needed, long lingeredNs);
  }

  /** The stages of leaving, in their order. */
  public enum State {
    MEMBER,
    /** Waits until its sends, and those of its subgroups, have been received. */
    FLUSHING,
    /** Only votes, until no member needs it. */
    LINGERING,
    LEFT
  }

  private final ControlSender sender;
  private final GroupLanes lanes;
  private final long failureTimeoutNs;
  private final Host host;
  private final Operation<Boolean> flushed = new Operation<>() {};

  /** The incarnations of the members that have acknowledged the leave. */
  private final Set<Long> acknowledged = new HashSet<>();

  private volatile State state = State.MEMBER;
  private long stateSinceNs;
  private long nextSendNs;
  private boolean hasRequestedDecision;

  public LeaveProtocol(ControlSender sender, GroupLanes lanes, long failureTimeoutNs, Host host) {
    this.sender = sender;
    this.lanes = lanes;
    this.failureTimeoutNs = failureTimeoutNs;
    this.host = host;
  }

  /** Returns what an operation throws that is cut short by the closing of its group. */
  public static RuntimeException closedFailure(Object operation) {
    return new MusterException("The group was closed before the " + operation + " had ended.");
  }

  /** Returns the state. Any thread may call it. */
  public State state() {
    return state;
  }

  /** Returns an operation that ends when the program's buffers are no longer needed. */
  public Operation<Boolean> flushed() {
    return flushed;
  }

  /** Starts to leave. */
  public void begin(long nowNs) {
    moveTo(State.FLUSHING, nowNs);
  }

  /** Takes a {@link MessageType#LEAVE_ACK} message. */
  public void onAcknowledged(long peer) {
    acknowledged.add(peer);
  }

  /**
   * Moves on as far as it can, and returns whether the state has changed.
   *
   * @param lastCommitted the number of the last collective that ended with a result here
   */
  public boolean tick(long lastCommitted, long nowNs) {
    return switch (state) {
      case MEMBER, LEFT -> false;
      case FLUSHING -> flush(nowNs);
      case LINGERING -> linger(lastCommitted, nowNs);
    };
  }

  private boolean flush(long nowNs) {
    if (!host.finishSends(nowNs - stateSinceNs >= failureTimeoutNs)) {
      return false;
    }
    moveTo(State.LINGERING, nowNs);
    nextSendNs = nowNs;
    return true;
  }

  private boolean linger(long lastCommitted, long nowNs) {
    List<PeerAddress> awaited =
        host.livePeers().stream()
            .filter(peer -> !acknowledged.contains(peer.incarnation()))
            .toList();
    if (host.stopIfDone(!awaited.isEmpty(), nowNs - stateSinceNs)) {
      return true;
    }
    if (!awaited.isEmpty() && !hasRequestedDecision && nowNs - stateSinceNs >= failureTimeoutNs) {
      hasRequestedDecision = true;
      host.requestDecision(nowNs);
    }
    if (nowNs - nextSendNs >= 0) {
      nextSendNs = nowNs + Agreement.retryNs(failureTimeoutNs, nowNs - stateSinceNs);
      for (PeerAddress peer : awaited) {
        Encoder leave = Encoder.of(MessageType.LEAVE).putLong(lastCommitted);
        sender.send(peer.incarnation(), leave.putInt(lanes.framesSentTo(peer)));
      }
    }
    return false;
  }

  /** Notes that the group has stopped, in good order or not. */
  public void end() {
    moveTo(State.LEFT, stateSinceNs);
  }

  private void moveTo(State next, long nowNs) {
    assert next.compareTo(state) >= 0 : "leaving goes back from " + state + " to " + next;
    state = next;
    stateSinceNs = nowNs;
    if (next != State.FLUSHING && !flushed.isDone()) {
      flushed.succeed(true);
    }
  }
}
