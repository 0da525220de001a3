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

/** A rank in the top group, which alone admits and evicts. */
final class RootGroup extends Group {
  static final long TOP_GROUP = 0;

  final SubgroupRegistry subgroups;
  final StallMonitor vigil;

  private @Nullable Health health;
  private boolean anyCrashed;
  private boolean anyUnreachable;
  private boolean extending;
  private boolean extendedLast;
  private int ranksOnThisMachine;
  private @Nullable String eviction;

  // For other threads to read.
  private volatile Set<Integer> presentRanks = Set.of();
  private volatile Set<Integer> ungreetedRanks = Set.of();

  /** Enters a group: as a founder, or by a decision that welcomes this rank. */
  RootGroup(NodeContext base, Membership roster, @Nullable Decision welcome) {
    base.links().follow(roster, base.clock().getAsLong());
    super(base, new Identity(TOP_GROUP, "", 0), base.network(), base.detector(), roster, welcome);
    throwsOnFailure = base.settings().throwsOnFailure();
    subgroups = new SubgroupRegistry(this);
    vigil = new StallMonitor(this);
  }

  @Override
  RootGroup top() {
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
      lanes.messenger().growTo(size);
      sequencer.extendTo(size);
    }
  }

  /** Runs one duty cycle of every group's data path. */
  int doAllWork() {
    return doWork() + subgroups.doWork() + base.links().flush();
  }

  @Override
  void onMessage(long peer, MessageType topic, Decoder message, long nowNs) {
    int from = roster().rankOf(peer);
    if (topic == MessageType.INQUIRY) {
      post.send(peer, vigil.status().encode(Encoder.of(MessageType.STATUS)));
    } else if (from < 0 && topic == MessageType.KNOCK) {
      door.onKnock(peer, message);
      health = null;
    } else if (from >= 0) {
      switch (topic) {
        case KNOCK -> agreement.repeatDecision(peer);
        case LEAVING -> base.links().onLeaving(roster().contact(from), LeaveProtocol.FATE);
        case SUBGROUP -> subgroups.onMessage(peer, message, nowNs);
        case QUESTION, ANSWER -> vigil.onMessage(peer, topic, message, nowNs);
        default -> {}
      }
    }
    super.onMessage(peer, topic, message, nowNs);
  }

  @Override
  void onGone(PeerAddress member, long nowNs) {
    base.links().onEnding(member, "has left the group");
    base.detector().onGone(member, nowNs);
  }

  @Override
  void onLeft() {
    stop(LeaveProtocol::closedUnder, null);
  }

  /** Minds the peers' health, and every group. Returns zero if nothing happened. */
  @SuppressWarnings("ReferenceEquality")
  int tickAll(long nowNs) {
    if (health != witness.health()) {
      onHealth(witness.health());
    }
    int work = base.links().tick(nowNs) + subgroups.tick(nowNs);
    vigil.tick(nowNs);
    if (extending && !sequencer.isExtending()) {
      extending = false;
      lanes.messenger().closeEmptySlots();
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
    Set<Integer> ungreeted = new HashSet<>();
    for (Map.Entry<Integer, PeerAddress> member : roster().members().entrySet()) {
      PeerAddress contact = member.getValue();
      if (next.hasCrashed(contact)) {
        anyCrashed = true;
        base.links().onEnding(contact, "has died");
      } else {
        anyUnreachable |= next.isUnreachable(contact);
        present.add(member.getKey());
        neighbours += contact.machine() == post.self().machine() ? 1 : 0;
      }
      if (member.getKey() != rank && !next.greeted().contains(contact.incarnation())) {
        ungreeted.add(member.getKey());
      }
    }
    for (Candidate candidate : door.candidates()) {
      if (candidate.rank() != Candidate.ANY_RANK) {
        present.add(candidate.rank());
      }
    }
    ranksOnThisMachine = neighbours;
    presentRanks = present;
    ungreetedRanks = ungreeted;
    if (next.evicted()) {
      evict(
          "the others could not reach it for "
              + Durations.format(base.settings().failureTimeoutNs()));
    }
  }

  @Override
  public void onDecision(Decision decision, long nowNs) {
    if (decision.roster().rankOf(post.self().incarnation()) >= 0) {
      base.links().follow(decision.roster(), nowNs);
    }
    super.onDecision(decision, nowNs);
    if (!extending) {
      lanes.messenger().closeEmptySlots();
    }
    subgroups.onTopDecision();
    onHealth(witness.health());
  }

  @Override
  public boolean isPresent(int rank) {
    return presentRanks.contains(rank);
  }

  @Override
  public int syncedRanks() {
    Set<Integer> ungreeted = ungreetedRanks;
    return (int) view().active().stream().filter(member -> !ungreeted.contains(member)).count();
  }

  boolean isDeciding() {
    return agreement.isUnderWay() || subgroups.anyDeciding();
  }

  int ranksOnThisMachine() {
    return ranksOnThisMachine;
  }

  @Override
  boolean isIdle() {
    return super.isIdle() && base.links().isIdle() && subgroups.isIdle();
  }

  @Override
  void stop(
      Function<Object, RuntimeException> failure, @Nullable Supplier<RuntimeException> later) {
    base.detector().stop();
    subgroups.all().forEach(subgroup -> subgroup.stop(failure, later));
    super.stop(failure, later);
  }
}
