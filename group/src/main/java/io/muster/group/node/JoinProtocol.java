package io.muster.group.node;

import io.muster.core.OperationTimeoutException;
import io.muster.core.RendezvousException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.elastic.Agreement;
import io.muster.elastic.Decision;
import io.muster.elastic.FailureDetector;
import io.muster.elastic.JoinClient;
import io.muster.elastic.MessageType;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * A rank's way into a group: the connect and the {@code join()} that wait for it, and the knocking.
 */
final class JoinProtocol {
  /** Ends when a founder can reach its group, or a joiner has found one. */
  final Operation<Boolean> connecting = new Operation<>() {};

  private final Network network;
  private final NodeSettings settings;
  private final JoinClient joinClient;

  private @Nullable Operation<List<Integer>> joining;
  private long joiningSinceNs;
  private @Nullable RendezvousException refusal;

  /** Set once this rank is in. */
  private @Nullable List<Integer> admittedWith;

  JoinProtocol(Network network, FailureDetector detector, NodeSettings settings) {
    this.network = network;
    this.settings = settings;
    joinClient =
        new JoinClient(
            network,
            detector,
            settings.failureTimeoutNs(),
            settings.rank(),
            isFounder() ? settings.size() : 0);
  }

  private boolean isFounder() {
    return settings.entry() == NodeSettings.Entry.FOUNDER;
  }

  void onDirectory(List<PeerAddress> members) {
    joinClient.onDirectory(members);
    if (!isFounder() && !connecting.isDone()) {
      connecting.succeed(true);
    }
  }

  /** The rendezvous has given up on this process, for good. */
  void onRefused(RendezvousException reason) {
    refusal = reason;
    fail(_ -> reason);
  }

  Operation<List<Integer>> join(long nowNs) {
    Operation<List<Integer>> operation = joining != null ? joining : new Operation<>() {};
    if (admittedWith != null) {
      operation.succeed(admittedWith);
    } else if (refusal != null) {
      operation.fail(refusal);
    } else if (joining == null) {
      joining = operation;
      joiningSinceNs = nowNs;
      joinClient.setWaiting(true);
    }
    return operation;
  }

  /** Takes a message from a member. Returns the decision that admits this rank, if it is that. */
  @Nullable Decision onMessage(long peer, MessageType type, Decoder message) {
    if (type == MessageType.DECISION) {
      Decision decision = Decision.decode(message);
      return decision
              .admitted()
              .contains(decision.membership().rankOf(network.self().incarnation()))
          ? decision
          : null;
    }
    if (type == MessageType.AGREEMENT) {
      network.send(peer, Agreement.requestForWelcome());
    } else if (type == MessageType.JOIN_REFUSED) {
      fail(
          _ ->
              new RendezvousException(
                  "Rank "
                      + settings.rank()
                      + " is a duplicate: another process has that slot. Join without a rank to be given a free one."));
    }
    return null;
  }

  void tick(long nowNs) {
    if (joining != null && nowNs - joiningSinceNs >= settings.timeoutNs()) {
      fail(
          _ ->
              new OperationTimeoutException(
                  "join() timed out after "
                      + Durations.format(settings.timeoutNs())
                      + ". The members must call admitWaiting() or recoverRanks(..).",
                  List.of()));
    }
    joinClient.tick(nowNs);
  }

  /** This rank is in. Returns false if the program had stopped waiting for that. */
  boolean onEntered(List<Integer> admitted) {
    admittedWith = admitted;
    if (joining == null) {
      return isFounder();
    }
    joining.succeed(admitted);
    joining = null;
    return true;
  }

  /**
   * Ends a founder's connect once it can reach all members, or clearly cannot. Returns whether it
   * has ended.
   */
  boolean checkReady(RootGroup member, boolean outOfTime) {
    try {
      List<Integer> unready = member.context.links().unready();
      if (unready.isEmpty()) {
        connecting.succeed(true);
      } else if (outOfTime) {
        throw new RendezvousException(
            "Rank %d met %s at the rendezvous, but could not connect. Check that they are alive, and that MUSTER_BIND_ADDRESS is reachable."
                .formatted(member.rank, Ranks.name(unready)));
      }
    } catch (RendezvousException e) {
      connecting.fail(e);
    }
    return connecting.isDone();
  }

  /** Fails whatever waits. */
  void fail(Function<Object, RuntimeException> failure) {
    if (!connecting.isDone()) {
      connecting.fail(failure.apply("connect()"));
    }
    if (joining != null) {
      joining.fail(failure.apply("join()"));
      joining = null;
      joinClient.setWaiting(false);
    }
  }
}
