package io.muster.group.node;

import io.muster.core.internal.Durations;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.elastic.Candidate;
import io.muster.elastic.Decision;
import io.muster.elastic.Health;
import io.muster.elastic.Membership;
import io.muster.elastic.MessageType;
import io.muster.p2p.Transfer;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A rank in the root group, which alone admits and evicts. */
final class RootGroup extends Group {
  static final long ROOT_GROUP = 0;

  final SubgroupRegistry subgroups;
  final StallMonitor stallMonitor;

  private @Nullable Health health;
  private boolean anyCrashed;
  private boolean anyUnreachable;
  private boolean extending;
  private boolean extendedLast;
  private int ranksOnThisMachine;
  private @Nullable String eviction;

  // For other threads to read.
  private volatile Set<Integer> presentRanks = Set.of();
  private volatile Set<Integer> ranksWithoutHandshake = Set.of();

  /** Enters a group: as a founder, or by a decision that welcomes this rank. */
  RootGroup(NodeContext context, Membership membership, @Nullable Decision welcome) {
    context.links().follow(membership, context.clock().getAsLong());
    super(
        context,
        new Identity(ROOT_GROUP, "", 0),
        context.network(),
        context.detector(),
        membership,
        welcome);
    throwsOnFailure = context.settings().throwsOnFailure();
    subgroups = new SubgroupRegistry(this);
    stallMonitor = new StallMonitor(this);
  }

  @Override
  RootGroup root() {
    return this;
  }

  /** Returns why this rank is no longer a member, if it is not. */
  @Nullable String eviction() {
    return eviction;
  }

  void evict(String reason) {
    eviction = reason;
  }

  @Override
  public void submit(Operation<?> operation) {
    super.submit(operation);
    extendedLast &= operation instanceof Transfer;
  }

  /** Adds slots, and starts to wait for their newcomers. */
  void extendTo(int size) {
    requireOpen();
    if (revocations.isRevokedOrWanted()) {
      throw revocations.failure();
    }
    int now = view().size();
    if (size < now || size > Ranks.MAX_SIZE) {
      throw new IllegalArgumentException(
          "Cannot extend a group of size %d to %d. Give %d to %d."
              .formatted(now, size, now, Ranks.MAX_SIZE));
    }
    if (size > now) {
      if (extendedLast) {
        throw new IllegalStateException(
            "extendTo was called twice with no collective between. Call it once with the final size, or put a barrier() between.");
      }
      extendedLast = true;
      extending = true;
      lanes.p2pEngine().growTo(size);
      sequencer.extendTo(size);
    }
  }

  /** Runs one duty cycle of every group's data path. */
  int doAllWork() {
    return doWork() + subgroups.doWork() + context.links().flush();
  }

  @Override
  void onMessage(long peer, MessageType type, Decoder message, long nowNs) {
    int from = membership().rankOf(peer);
    if (type == MessageType.STATUS_REQUEST) {
      post.send(peer, stallMonitor.status().encode(Encoder.of(MessageType.STATUS_REPLY)));
    } else if (from < 0 && type == MessageType.JOIN_REQUEST) {
      joinRequests.onJoinRequest(peer, message);
      health = null;
    } else if (from >= 0) {
      switch (type) {
        case JOIN_REQUEST -> agreement.repeatDecision(peer);
        case LEAVE ->
            context.links().onLeaving(membership().address(from), LeaveProtocol.LOSS_CAUSE);
        case SUBGROUP -> subgroups.onMessage(peer, message, nowNs);
        case ACTIVITY_REQUEST, ACTIVITY_REPLY -> stallMonitor.onMessage(peer, type, message, nowNs);
        default -> {}
      }
    }
    super.onMessage(peer, type, message, nowNs);
  }

  @Override
  void onGone(PeerAddress member, long nowNs) {
    context.links().onEnding(member, "has left the group");
    context.detector().onGone(member, nowNs);
  }

  @Override
  void onLeft() {
    stop(LeaveProtocol::closedUnder, null);
  }

  /** Minds the peers' health, and every group. Returns zero if nothing happened. */
  @SuppressWarnings("ReferenceEquality")
  int tickAll(long nowNs) {
    if (health != liveness.health()) {
      onHealth(liveness.health());
    }
    int work = context.links().tick(nowNs) + subgroups.tick(nowNs);
    stallMonitor.tick(nowNs);
    if (extending && !sequencer.isExtending()) {
      extending = false;
      lanes.p2pEngine().closeEmptySlots();
    }
    // A crash matters only to a collective, and most are ranks that leave at the end of a job.
    boolean missed = anyCrashed && (!sequencer.isIdle() || subgroups.missCrashedMember());
    return work + tick(nowNs, anyUnreachable || missed);
  }

  private void onHealth(Health next) {
    health = next;
    anyCrashed = false;
    anyUnreachable = false;
    int neighbours = 0;
    Set<Integer> present = new HashSet<>();
    Set<Integer> withoutHandshake = new HashSet<>();
    for (Map.Entry<Integer, PeerAddress> member : membership().members().entrySet()) {
      PeerAddress address = member.getValue();
      if (next.hasCrashed(address)) {
        anyCrashed = true;
        context.links().onEnding(address, "has died");
      } else {
        anyUnreachable |= next.isUnreachable(address);
        present.add(member.getKey());
        neighbours += address.machine() == post.self().machine() ? 1 : 0;
      }
      if (member.getKey() != rank && !next.handshakeDone().contains(address.incarnation())) {
        withoutHandshake.add(member.getKey());
      }
    }
    for (Candidate candidate : joinRequests.candidates()) {
      if (candidate.rank() != Candidate.ANY_RANK) {
        present.add(candidate.rank());
      }
    }
    ranksOnThisMachine = neighbours;
    presentRanks = present;
    ranksWithoutHandshake = withoutHandshake;
    if (next.evicted()) {
      evict(
          "the others could not reach it for "
              + Durations.format(context.settings().failureTimeoutNs()));
    }
  }

  @Override
  public void onDecision(Decision decision, long nowNs) {
    if (decision.membership().rankOf(post.self().incarnation()) >= 0) {
      context.links().follow(decision.membership(), nowNs);
    }
    super.onDecision(decision, nowNs);
    if (!extending) {
      lanes.p2pEngine().closeEmptySlots();
    }
    subgroups.onRootDecision();
    onHealth(liveness.health());
  }

  @Override
  public boolean isPresent(int rank) {
    return presentRanks.contains(rank);
  }

  @Override
  public int syncedRanks() {
    Set<Integer> withoutHandshake = ranksWithoutHandshake;
    return (int)
        view().active().stream().filter(member -> !withoutHandshake.contains(member)).count();
  }

  boolean isDeciding() {
    return agreement.isUnderWay() || subgroups.anyDeciding();
  }

  int ranksOnThisMachine() {
    return ranksOnThisMachine;
  }

  @Override
  boolean isIdle() {
    return super.isIdle() && context.links().isIdle() && subgroups.isIdle();
  }

  @Override
  void stop(
      Function<Object, RuntimeException> failure, @Nullable Supplier<RuntimeException> later) {
    context.detector().stop();
    subgroups.all().forEach(subgroup -> subgroup.stop(failure, later));
    super.stop(failure, later);
  }
}
