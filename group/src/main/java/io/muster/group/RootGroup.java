package io.muster.group;

import io.muster.core.internal.Durations;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.elastic.Candidate;
import io.muster.elastic.Decision;
import io.muster.elastic.Health;
import io.muster.elastic.Membership;
import io.muster.elastic.MessageType;
import io.muster.group.diagnostics.FlightRecorder;
import io.muster.group.membership.LeaveProtocol;
import io.muster.group.peers.GroupLanes;
import io.muster.transport.CpuSet;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import org.jspecify.annotations.Nullable;

/**
 * The group that {@code connect()} returns. Only it admits and evicts ranks, so only it follows the
 * failure detector, and the links follow its membership.
 */
final class RootGroup extends Group {
  /** How long a rank that leaves waits for a silent member to be dropped. */
  private static final int MAX_FAILURE_TIMEOUTS_TO_LINGER = 3;

  private final SubgroupRegistry subgroups;

  /** The health that the fields below were worked out from, or null if they are out of date. */
  private @Nullable Health health;

  private boolean anyCrashed;

  /** Whether a member has crashed without first closing its group. */
  private boolean anyDied;

  private boolean anyUnreachable;
  private boolean hasOwnCore;
  private volatile Set<Integer> presentRanks = Set.of();
  private volatile Set<Integer> ranksWithoutHandshake = Set.of();
  private volatile List<Integer> lostRanks = List.of();

  /** Whether sends and receives are waiting for the newcomers of an extension. */
  private boolean newSlotsOpen;

  /** How many collectives the program had called at its last {@code extendTo}, or -1. */
  private long extendedAfter = -1;

  /** Enters a group: as a founder, or by the decision that admits this rank. */
  RootGroup(
      NodeContext context,
      Host host,
      SubgroupRegistry subgroups,
      Membership membership,
      @Nullable Decision welcome) {
    context.links().update(membership, _ -> "", context.nowNs());
    Identity identity = new Identity(GroupLanes.ROOT_GROUP_ID, "", 0);
    super(context, host, identity, context.detector(), context.detector(), membership, welcome);
    this.subgroups = subgroups;
  }

  /** Adds slots, and starts to wait for their newcomers. */
  void extendTo(int size) {
    requireMember();
    if (revocation.isRevokedOrRequested()) {
      throw revocation.failure();
    }
    int now = view().size();
    if (size < now || size > Ranks.MAX_SIZE) {
      throw new IllegalArgumentException(
          "Cannot extend a group of size %d to %d. Give %d to %d."
              .formatted(now, size, now, Ranks.MAX_SIZE));
    }
    if (size > now) {
      if (extendedAfter == collectivesCalled()) {
        throw new IllegalStateException(
            "extendTo was called twice with no collective between. Call it once with the final"
                + " size, or put a barrier() between.");
      }
      extendedAfter = collectivesCalled();
      newSlotsOpen = true;
      lanes.p2p().growTo(size);
      sequencer.extendTo(size);
    }
  }

  /** Asks for the member that the program sees in a slot to be dropped. */
  Operation<Boolean> evict(int rank, String reason) {
    requireMember();
    String cause =
        "was evicted by rank %d (%s)".formatted(rank(), FlightRecorder.abbreviate(reason));
    return evictions.add(
        appliedMembership().members().get(rank), cause, membership(), context.nowNs());
  }

  @Override
  void onMessage(long peer, MessageType type, Decoder message, long nowNs) {
    int from = membership().rankOf(peer);
    if (from < 0 && type == MessageType.JOIN_REQUEST) {
      joinRequests.onJoinRequest(peer, message);
      health = null;
    } else if (from >= 0 && type == MessageType.LEAVE) {
      context.links().onLeaving(membership().address(from));
    }
    super.onMessage(peer, type, message, nowNs);
  }

  @Override
  void onMemberLeft(PeerAddress member) {
    context.links().onLost(member, "has left the group");
    context.detector().onGone(member);
  }

  /** Acts on what the failure detector has found, if that has changed. */
  @SuppressWarnings("ReferenceEquality")
  void checkHealth() {
    if (health != context.detector().health()) {
      onHealth(context.detector().health());
    }
  }

  private void onHealth(Health next) {
    health = next;
    anyCrashed = false;
    anyDied = false;
    anyUnreachable = false;
    List<CpuSet> onThisMachine = new ArrayList<>();
    Set<Integer> present = new HashSet<>();
    Set<Integer> withoutHandshake = new HashSet<>();
    Set<Integer> lost = new TreeSet<>(lostRanks);
    for (Map.Entry<Integer, PeerAddress> member : membership().members().entrySet()) {
      PeerAddress address = member.getValue();
      if (next.hasCrashed(address)
          ? !context.links().hasClosed(address)
          : next.isUnreachable(address)) {
        lost.add(member.getKey());
      } else {
        lost.remove(member.getKey());
      }
      if (next.hasCrashed(address)) {
        anyCrashed = true;
        anyDied |= !context.links().hasClosed(address);
        context.links().onLost(address, "has died");
      } else {
        anyUnreachable |= next.isUnreachable(address);
        present.add(member.getKey());
        if (address.machine() == context.network().self().machine()) {
          onThisMachine.add(address.cpus());
        }
      }
      if (member.getKey() != rank() && !next.handshakeDone().contains(address.incarnation())) {
        withoutHandshake.add(member.getKey());
      }
    }
    for (Candidate candidate : joinRequests.candidates()) {
      if (candidate.rank() != Candidate.ANY_RANK) {
        present.add(candidate.rank());
      }
    }
    hasOwnCore = context.network().self().cpus().hasOwnCore(onThisMachine);
    presentRanks = present;
    lostRanks = List.copyOf(lost);
    ranksWithoutHandshake = withoutHandshake;
    if (anyCrashed) {
      subgroups.wakeAll();
    }
    String cause = next.dropCause();
    if (cause != null) {
      String timeout = Durations.format(context.settings().failureTimeoutNs());
      host.evict(cause.isEmpty() ? "the others could not reach it for " + timeout : "it " + cause);
    }
  }

  @Override
  int tick(long nowNs) {
    if (newSlotsOpen && !sequencer.isExtending()) {
      newSlotsOpen = false;
      lanes.p2p().closeEmptySlots();
    }
    return super.tick(nowNs);
  }

  /**
   * Under most policies a crash matters only to a collective. Most are ranks that leave at the end
   * of a job.
   */
  @Override
  boolean hasLossToDecide() {
    return anyUnreachable || (anyCrashed && !sequencer.isIdle()) || (anyDied && revokesOnDeath());
  }

  @Override
  public void onDecision(Decision decision, long nowNs) {
    if (decision.membership().rankOf(context.network().self().incarnation()) >= 0) {
      context.links().update(decision.membership(), decision::evictionCause, nowNs);
    }
    super.onDecision(decision, nowNs);
    if (!newSlotsOpen) {
      lanes.p2p().closeEmptySlots();
    }
    subgroups.onRootDecision();
    context.waitHistory().keepOnly(membership());
    onHealth(context.detector().health());
  }

  @Override
  public boolean stopIfDone(boolean needed, long lingeredNs) {
    if ((needed || subgroups.anyClaimed())
        && !context.isFailureTimeouts(MAX_FAILURE_TIMEOUTS_TO_LINGER, lingeredNs)) {
      return false;
    }
    stop(LeaveProtocol::closedFailure);
    return true;
  }

  @Override
  public boolean isPresent(int rank) {
    return presentRanks.contains(rank);
  }

  @Override
  public int syncedRanks() {
    Set<Integer> unsynced = ranksWithoutHandshake;
    return (int) view().active().stream().filter(member -> !unsynced.contains(member)).count();
  }

  List<Integer> lostRanks() {
    return lostRanks;
  }

  boolean isRevoked() {
    return revocation.isRevoked();
  }

  boolean hasOwnCore() {
    return hasOwnCore;
  }
}
