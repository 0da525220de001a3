package io.muster.group.node;

import io.muster.elastic.Decision;
import io.muster.elastic.Health;
import io.muster.elastic.Liveness;
import io.muster.elastic.MessageType;
import io.muster.transport.ControlSender;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Some of the top group's ranks as a group of their own.
 *
 * <p>It agrees by itself, but suspects nobody: to it, a member has crashed when the top group has
 * dropped it or it has closed the subgroup, and every other member must vote. So that a member can
 * vote before its program has made the subgroup, the first to make it sends the others its {@link
 * SubgroupDescriptor}. Their nodes then keep it until it is <em>claimed</em>.
 */
final class Subgroup extends Group {
  /** Wraps the subgroup's control messages, and knows who has gone. */
  private static final class Channel implements ControlSender, Liveness {
    private final Network network;
    private final SubgroupDescriptor.Key key;
    private volatile Health health = Health.withCrashed(Set.of());

    Channel(Network network, SubgroupDescriptor.Key key) {
      this.network = network;
      this.key = key;
    }

    @Override
    public PeerAddress self() {
      return network.self();
    }

    @Override
    public void send(long peer, Encoder message) {
      network.send(peer, key.wrap(message));
    }

    @Override
    public Health health() {
      return health;
    }

    @Override
    public boolean shun(PeerAddress member, long nowNs) {
      return true; // Only one that has gone is ever left out, and its leases are the top group's.
    }

    void onGone(PeerAddress member) {
      if (!health.hasCrashed(member)) {
        Set<Long> gone = new HashSet<>(health.crashed());
        gone.add(member.incarnation());
        health = Health.withCrashed(gone);
      }
    }
  }

  private final RootGroup top;
  private final SubgroupDescriptor charter;
  private final Channel channel;

  /** The members that are not yet known to have the subgroup, and so cannot be sent frames. */
  private final Set<PeerAddress> strangers = new LinkedHashSet<>();

  private long greetNs;
  private @Nullable Group parent;
  private boolean anyGone;

  Subgroup(RootGroup top, SubgroupDescriptor charter) {
    Channel own = new Channel(top.base.network(), charter.key());
    Identity identity = new Identity(charter.key().id(), charter.name(), charter.depth());
    super(top.base, identity, own, own, charter.roster(), null);
    this.top = top;
    this.charter = charter;
    channel = own;
    charter.roster().members().values().stream()
        .filter(member -> !base.isSelf(member))
        .forEach(strangers::add);
    onTopDecision();
    greet(base.clock().getAsLong());
  }

  SubgroupDescriptor charter() {
    return charter;
  }

  void claimFor(Group parent) {
    this.parent = parent;
    parent.children.add(this);
  }

  @Override
  boolean isClaimed() {
    return parent != null;
  }

  @Override
  RootGroup top() {
    return top;
  }

  private void greet(long nowNs) {
    greetNs = nowNs + base.retryNs();
    strangers.removeIf(
        member -> !witness.health().isUsable(member) || base.links().to(member).retired);
    Encoder greeting = charter.encode(Encoder.of(MessageType.CHARTER));
    strangers.forEach(member -> post.send(member.incarnation(), greeting));
  }

  @Override
  void onMessage(long peer, MessageType topic, Decoder message, long nowNs) {
    int from = roster().rankOf(peer);
    if (from >= 0 && topic != MessageType.GONE && strangers.remove(roster().contact(from))) {
      lanes.clearToSend(roster().contact(from));
    }
    if (topic == MessageType.CHARTER) {
      post.send(peer, Encoder.of(MessageType.CHARTERED));
    }
    super.onMessage(peer, topic, message, nowNs);
  }

  @Override
  void onGone(PeerAddress member, long nowNs) {
    lanes.onGone(member);
    channel.onGone(member);
    anyGone = true;
  }

  /** Notes the members that the top group has dropped. */
  void onTopDecision() {
    for (PeerAddress member : roster().members().values()) {
      if (top.roster().rankOf(member.incarnation()) < 0) {
        channel.onGone(member);
        anyGone = true;
      }
    }
  }

  @Override
  public void onDecision(Decision decision, long nowNs) {
    super.onDecision(decision, nowNs);
    anyGone = !roster().members().values().stream().allMatch(witness.health()::isUsable);
    strangers.retainAll(roster().members().values());
  }

  /** Returns whether it is waiting for a member that the top group has yet to drop. */
  boolean missesCrashedMember() {
    if (sequencer.isIdle() && !agreement.isUnderWay()) {
      return false;
    }
    for (PeerAddress member : roster().members().values()) {
      if (top.witness.health().hasCrashed(member) && witness.health().isUsable(member)) {
        return true;
      }
    }
    return false;
  }

  int tick(long nowNs) {
    if (!strangers.isEmpty() && nowNs - greetNs >= 0) {
      greet(nowNs);
    }
    return tick(nowNs, anyGone && !sequencer.isIdle());
  }

  /** Returns whether it is unclaimed, deserted, and holds no verdict or message for a claim. */
  boolean isAbandoned() {
    return parent == null
        && anyGone
        && exit.isStaying()
        && roster().round() == 0
        && !agreement.isUnderWay()
        && !lanes.messenger().holdsMessages()
        && roster().members().values().stream()
            .allMatch(member -> base.isSelf(member) || !witness.health().isUsable(member));
  }

  @Override
  boolean isIdle() {
    return super.isIdle() && strangers.isEmpty();
  }

  @Override
  void onLeft() {
    for (PeerAddress member : roster().members().values()) {
      post.send(member.incarnation(), Encoder.of(MessageType.GONE));
    }
    if (parent != null) {
      parent.children.remove(this);
    }
    stop(LeaveProtocol::closedUnder, null);
  }

  @Override
  public boolean isPresent(int rank) {
    PeerAddress member = charter.roster().members().get(rank);
    return member != null
        && view().active().contains(rank)
        && witness.health().isUsable(member)
        && !base.detector().health().hasCrashed(member);
  }

  @Override
  public int syncedRanks() {
    return view().active().size();
  }
}
