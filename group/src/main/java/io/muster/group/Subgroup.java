package io.muster.group;

import io.muster.elastic.Agreement;
import io.muster.elastic.Decision;
import io.muster.elastic.Health;
import io.muster.elastic.Liveness;
import io.muster.elastic.Membership;
import io.muster.elastic.MessageType;
import io.muster.group.membership.LeaveProtocol;
import io.muster.transport.ControlSender;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.BitSet;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.Set;

/**
 * Some of the root group's ranks, as a group of their own.
 *
 * <p>It has its own agreement, but no failure detector. To it, a member has crashed when the root
 * group has dropped that member, or the member has left the subgroup. Every other member must vote.
 *
 * <p>A member must be able to vote before its program has made the subgroup. So the first member to
 * make it sends the others its {@link SubgroupDescriptor}, and their nodes run it in the background
 * until their programs <em>claim</em> it. The descriptor grows with the subgroup, so a member sends
 * it only to its {@linkplain Membership#neighboursOf neighbours} at first, who pass it on.
 */
final class Subgroup extends Group {
  /** Sends the subgroup's control messages inside the root group's, and knows who has gone. */
  private static final class Control implements ControlSender, Liveness {
    private final ControlSender sender;
    private final SubgroupDescriptor.Key key;
    private volatile Health health = Health.withCrashed(Set.of());

    Control(ControlSender sender, SubgroupDescriptor.Key key) {
      this.sender = sender;
      this.key = key;
    }

    @Override
    public PeerAddress self() {
      return sender.self();
    }

    @Override
    public void send(long peer, Encoder message) {
      sender.send(peer, key.wrap(message));
    }

    @Override
    public Health health() {
      return health;
    }

    /**
     * Only a member that has gone is ever left out. The root group has fenced it, or it has voted
     * on its own eviction.
     */
    @Override
    public boolean fence(PeerAddress member, long nowNs) {
      return true;
    }
  }

  private final SubgroupDescriptor descriptor;
  private final Control control;

  /** The members that are not yet known to have the subgroup, and so cannot be sent frames. */
  private final Set<PeerAddress> unconfirmed = new LinkedHashSet<>();

  private long nextOpenNs;
  private final long openedNs;

  /** Whether a member of the latest round has gone. */
  private boolean anyGone;

  /** Whether one of those was dropped by the root group without first closing this one. */
  private boolean anyDied;

  private final SubgroupScheduler<Subgroup>.Task task;

  Subgroup(
      NodeContext context,
      Host host,
      SubgroupDescriptor descriptor,
      SubgroupScheduler<Subgroup> scheduler) {
    Control own = new Control(context.detector(), descriptor.key());
    Identity identity = new Identity(descriptor.key().id(), descriptor.name(), descriptor.depth());
    super(context, host, identity, own, own, descriptor.membership(), null);
    this.descriptor = descriptor;
    control = own;
    task = scheduler.new Task(this);
    lanes.wakeBy(task::wake);
    wakeToTick();
    unconfirmed.addAll(descriptor.membership().members().values());
    unconfirmed.removeIf(context::isSelf);
    onRootDecision();
    openedNs = context.nowNs();
    sendOpen(openedNs);
  }

  SubgroupDescriptor descriptor() {
    return descriptor;
  }

  @Override
  void wake() {
    task.wake();
  }

  @Override
  void wakeToTick() {
    task.wakeToTick();
  }

  private boolean isUsable(PeerAddress member) {
    return control.health.isUsable(member);
  }

  private void sendOpen(long nowNs) {
    long timeoutNs = context.settings().failureTimeoutNs();
    nextOpenNs = nowNs + Agreement.retryNs(timeoutNs, nowNs - openedNs);
    unconfirmed.removeIf(member -> !isUsable(member) || context.links().isDrained(member));
    BitSet neighbours = membership().neighboursOf(rank());
    boolean describesToAll = nowNs - openedNs >= timeoutNs / 2;
    Encoder bare = Encoder.of(MessageType.SUBGROUP_OPEN).putBoolean(false);
    Encoder described = descriptor.encode(Encoder.of(MessageType.SUBGROUP_OPEN).putBoolean(true));
    for (PeerAddress member : unconfirmed) {
      long peer = member.incarnation();
      control.send(
          peer, describesToAll || neighbours.get(membership().rankOf(peer)) ? described : bare);
    }
  }

  @Override
  void onMessage(long peer, MessageType type, Decoder message, long nowNs) {
    wakeToTick();
    int from = membership().rankOf(peer);
    if (from >= 0 && type != MessageType.LEFT && unconfirmed.remove(membership().address(from))) {
      lanes.allowSending(membership().address(from));
    }
    if (type == MessageType.SUBGROUP_OPEN) {
      control.send(peer, Encoder.of(MessageType.SUBGROUP_OPEN_ACK));
    }
    super.onMessage(peer, type, message, nowNs);
  }

  @Override
  void onMemberLeft(PeerAddress member) {
    lanes.onLeft(member);
    markGone(member);
  }

  /** Notes the members that the root group has dropped. */
  void onRootDecision() {
    for (PeerAddress member : membership().members().values()) {
      if (host.root().membership().rankOf(member.incarnation()) < 0) {
        anyDied |= isUsable(member) && !lanes.hasClosed(member);
        wakeToTick();
        markGone(member);
      }
    }
  }

  @Override
  public boolean hasMemberToDrop(int ancestorDepth) {
    Membership above = ancestorAt(ancestorDepth).membership();
    return membership().members().values().stream()
        .anyMatch(member -> above.rankOf(member.incarnation()) < 0);
  }

  private void markGone(PeerAddress member) {
    anyGone = true;
    if (isUsable(member)) {
      Set<Long> gone = new HashSet<>(control.health.crashed());
      gone.add(member.incarnation());
      control.health = Health.withCrashed(gone);
    }
  }

  @Override
  public void onDecision(Decision decision, long nowNs) {
    super.onDecision(decision, nowNs);
    anyGone = !membership().members().values().stream().allMatch(this::isUsable);
    anyDied &= anyGone;
    unconfirmed.retainAll(membership().members().values());
  }

  /**
   * Returns whether it waits for a member that has crashed, and that the root group has yet to
   * drop.
   */
  private boolean awaitsCrashedMember() {
    boolean waits = !sequencer.isIdle() || isDeciding();
    if (context.detector().health().crashed().isEmpty() || !(waits || revokesOnDeath())) {
      return false;
    }
    for (PeerAddress member : membership().members().values()) {
      if (context.detector().health().hasCrashed(member)
          && isUsable(member)
          && (waits || !lanes.hasClosed(member))) {
        return true;
      }
    }
    return false;
  }

  @Override
  int tick(long nowNs) {
    if (!unconfirmed.isEmpty() && nowNs - nextOpenNs >= 0) {
      sendOpen(nowNs);
    }
    int work = super.tick(nowNs);
    if (awaitsCrashedMember()) {
      host.root().requestDecision(nowNs);
    }
    return work;
  }

  @Override
  boolean hasLossToDecide() {
    return (anyGone && !sequencer.isIdle()) || (anyDied && revokesOnDeath());
  }

  /**
   * Returns whether it can be forgotten: it is unclaimed, all other members have gone, and it holds
   * no verdict or message that the program would meet if it claimed it.
   */
  boolean isAbandoned() {
    return !isClaimed()
        && anyGone
        && isMember()
        && membership().round() == 0
        && !isDeciding()
        && !lanes.p2p().holdsMessages()
        && membership().members().values().stream()
            .allMatch(member -> context.isSelf(member) || !isUsable(member));
  }

  @Override
  boolean isIdle() {
    return super.isIdle() && unconfirmed.isEmpty();
  }

  /** The node lives on, so a subgroup lingers for as long as it is needed. */
  @Override
  public boolean stopIfDone(boolean needed, long lingeredNs) {
    if (!needed) {
      for (PeerAddress member : membership().members().values()) {
        control.send(member.incarnation(), Encoder.of(MessageType.LEFT));
      }
      stop(LeaveProtocol::closedFailure);
    }
    return !needed;
  }

  @Override
  public boolean isPresent(int rank) {
    PeerAddress member = descriptor.membership().members().get(rank);
    return member != null
        && view().active().contains(rank)
        && isUsable(member)
        && !context.detector().health().hasCrashed(member);
  }

  @Override
  public int syncedRanks() {
    return view().active().size();
  }
}
