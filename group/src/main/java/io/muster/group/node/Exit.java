package io.muster.group.node;

import io.muster.core.MusterException;
import io.muster.core.internal.Operation;
import io.muster.elastic.Topic;
import io.muster.p2p.Messenger;
import io.muster.transport.Contact;
import io.muster.transport.wire.Encoder;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** This rank's way out of one group. {@link Departures} is the other side. */
final class Exit {
  static final String FATE = "has closed its group";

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

  private final Base base;
  private final Team team;

  /** The members that no longer need this rank. */
  private final Set<Long> passed = new HashSet<>();

  private volatile State state = State.STAYING;
  private long stateSinceNs;
  private long announceNs;

  Exit(Base base, Team team) {
    this.base = base;
    this.team = team;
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
      moveTo(State.FLUSHING, base.clock().getAsLong());
      team.children.forEach(Team::leave);
      team.sequencer.abandon(Exit::closedUnder);
      team.revocations.abandon(Exit::closedUnder);
      team.lanes.messenger().stopReceiving(Exit::closedUnder);
    }
  }

  void onPassed(Contact member) {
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
    Messenger messenger = team.lanes.messenger();
    if (team.children.stream().anyMatch(child -> child.exit.state == State.FLUSHING)
        || (!messenger.isIdle() && nowNs - stateSinceNs < base.settings().failureTimeoutNs())) {
      return false;
    }
    messenger.close(
        send -> {
          base.observer().onWarning("Closing, though the " + send + " was never received.");
          return closedUnder(send);
        });
    moveTo(State.LINGERING, nowNs);
    announceNs = nowNs;
    if (team != team.top()) {
      leaving.succeed(true); // The node lives on, and lingers for as long as it takes.
    }
    return true;
  }

  private boolean linger(long nowNs) {
    List<Contact> needy =
        team.roster().members().values().stream()
            .filter(
                member ->
                    !base.isSelf(member)
                        && !passed.contains(member.incarnation())
                        && team.witness.health().isUsable(member)
                        && !base.detector().health().hasCrashed(member))
            .toList();
    if (team == team.top() ? mayStop(needy, nowNs) : needy.isEmpty()) {
      team.onLeft();
      return true;
    }
    if (nowNs - announceNs >= 0) {
      announceNs = nowNs + base.retryNs();
      for (Contact member : needy) {
        team.post.send(
            member.incarnation(),
            Encoder.of(Topic.LEAVING)
                .putLong(team.sequencer.lastFinished())
                .putInt(base.links().to(member).port.mark()));
      }
    }
    return false;
  }

  private boolean mayStop(List<Contact> needy, long nowNs) {
    return (needy.isEmpty() && team.top().subgroups.all().stream().noneMatch(Team::isClaimed))
        || (nowNs - stateSinceNs) / PATIENCE_IN_FAILURE_TIMEOUTS
            >= base.settings().failureTimeoutNs();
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
