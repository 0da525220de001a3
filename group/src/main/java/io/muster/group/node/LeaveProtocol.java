package io.muster.group.node;

import io.muster.core.MusterException;
import io.muster.core.internal.Operation;
import io.muster.elastic.MessageType;
import io.muster.p2p.P2pEngine;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Encoder;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** This rank's way out of one group. {@link LeavingPeers} is the other side. */
final class LeaveProtocol {
  static final String LOSS_CAUSE = "has closed its group";

  /** Lingering may have to outlast a peer's silence and the agreement on it. */
  private static final int PATIENCE_IN_FAILURE_TIMEOUTS = 3;

  private enum State {
    STAYING,
    /** Waits until its sends, and its subgroups', have been taken. */
    FLUSHING,
    /** Waits until its peers no longer need it. */
    LINGERING,
    OUT
  }

  final Operation<Boolean> leaving = new Operation<>() {};

  private final NodeContext context;
  private final Group group;

  /** The members that no longer need this rank. */
  private final Set<Long> passed = new HashSet<>();

  private volatile State state = State.STAYING;
  private long stateSinceNs;
  private long announceNs;

  LeaveProtocol(NodeContext context, Group group) {
    this.context = context;
    this.group = group;
  }

  /** From any thread. */
  boolean isStaying() {
    return state == State.STAYING;
  }

  boolean isOut() {
    return state == State.OUT;
  }

  static RuntimeException closedUnder(Object operation) {
    return new MusterException("The group was closed before the " + operation + " had ended.");
  }

  void begin() {
    if (state == State.STAYING) {
      moveTo(State.FLUSHING, context.clock().getAsLong());
      group.children.forEach(Group::leave);
      group.sequencer.abandon(LeaveProtocol::closedUnder);
      group.revocations.abandon(LeaveProtocol::closedUnder);
      group.lanes.p2pEngine().stopReceiving(LeaveProtocol::closedUnder);
    }
  }

  void onPassed(PeerAddress member) {
    passed.add(member.incarnation());
  }

  /** Returns whether the state has changed. */
  boolean tick(long nowNs) {
    return switch (state) {
      case STAYING, OUT -> false;
      case FLUSHING -> flush(nowNs);
      case LINGERING -> linger(nowNs);
    };
  }

  private boolean flush(long nowNs) {
    P2pEngine p2pEngine = group.lanes.p2pEngine();
    if (group.children.stream().anyMatch(child -> child.leaveProtocol.state == State.FLUSHING)
        || (!p2pEngine.isIdle() && nowNs - stateSinceNs < context.settings().failureTimeoutNs())) {
      return false;
    }
    p2pEngine.close(
        send -> {
          context.observer().onWarning("Closing, though the " + send + " was never received.");
          return closedUnder(send);
        });
    moveTo(State.LINGERING, nowNs);
    announceNs = nowNs;
    if (group != group.root()) {
      leaving.succeed(true); // The node lives on, and lingers for as long as it takes.
    }
    return true;
  }

  private boolean linger(long nowNs) {
    List<PeerAddress> needy =
        group.membership().members().values().stream()
            .filter(
                member ->
                    !context.isSelf(member)
                        && !passed.contains(member.incarnation())
                        && group.liveness.health().isUsable(member)
                        && !context.detector().health().hasCrashed(member))
            .toList();
    if (group == group.root() ? mayStop(needy, nowNs) : needy.isEmpty()) {
      group.onLeft();
      return true;
    }
    if (nowNs - announceNs >= 0) {
      announceNs = nowNs + context.retryNs();
      for (PeerAddress member : needy) {
        group.post.send(
            member.incarnation(),
            Encoder.of(MessageType.LEAVE)
                .putLong(group.sequencer.lastFinished())
                .putInt(context.links().to(member).mux.mark()));
      }
    }
    return false;
  }

  private boolean mayStop(List<PeerAddress> needy, long nowNs) {
    return (needy.isEmpty() && group.root().subgroups.all().stream().noneMatch(Group::isClaimed))
        || (nowNs - stateSinceNs) / PATIENCE_IN_FAILURE_TIMEOUTS
            >= context.settings().failureTimeoutNs();
  }

  /** Ends it, in good order or not. */
  void end() {
    state = State.OUT;
    if (!leaving.isDone()) {
      leaving.succeed(true);
    }
  }

  private void moveTo(State next, long nowNs) {
    state = next;
    stateSinceNs = nowNs;
  }
}
