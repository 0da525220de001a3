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
 * Some of the root group's ranks as a group of their own.
 *
 * <p>It agrees by itself, but suspects nobody: to it, a member has crashed when the root group has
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
    public boolean fence(PeerAddress member, long nowNs) {
      return true; // Only one that has gone is ever left out, and its leases are the root group's.
    }

    void onGone(PeerAddress member) {
      if (!health.hasCrashed(member)) {
        Set<Long> gone = new HashSet<>(health.crashed());
        gone.add(member.incarnation());
        health = Health.withCrashed(gone);
      }
    }
  }

  private final RootGroup root;
  private final SubgroupDescriptor descriptor;
  private final Channel channel;

  /** The members that are not yet known to have the subgroup, and so cannot be sent frames. */
  private final Set<PeerAddress> unconfirmed = new LinkedHashSet<>();

  private long greetNs;
  private @Nullable Group parent;
  private boolean anyGone;

  Subgroup(RootGroup root, SubgroupDescriptor descriptor) {
    Channel own = new Channel(root.context.network(), descriptor.key());
    Identity identity = new Identity(descriptor.key().id(), descriptor.name(), descriptor.depth());
    super(root.context, identity, own, own, descriptor.membership(), null);
    this.root = root;
    this.descriptor = descriptor;
    channel = own;
    descriptor.membership().members().values().stream()
        .filter(member -> !context.isSelf(member))
        .forEach(unconfirmed::add);
    onRootDecision();
    greet(context.clock().getAsLong());
  }

  SubgroupDescriptor descriptor() {
    return descriptor;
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
  RootGroup root() {
    return root;
  }

  private void greet(long nowNs) {
    greetNs = nowNs + context.retryNs();
    unconfirmed.removeIf(
        member -> !liveness.health().isUsable(member) || context.links().to(member).retired);
    Encoder greeting = descriptor.encode(Encoder.of(MessageType.SUBGROUP_OPEN));
    unconfirmed.forEach(member -> post.send(member.incarnation(), greeting));
  }

  @Override
  void onMessage(long peer, MessageType type, Decoder message, long nowNs) {
    int from = membership().rankOf(peer);
    if (from >= 0 && type != MessageType.LEFT && unconfirmed.remove(membership().address(from))) {
      lanes.clearToSend(membership().address(from));
    }
    if (type == MessageType.SUBGROUP_OPEN) {
      post.send(peer, Encoder.of(MessageType.SUBGROUP_OPEN_ACK));
    }
    super.onMessage(peer, type, message, nowNs);
  }

  @Override
  void onGone(PeerAddress member, long nowNs) {
    lanes.onGone(member);
    channel.onGone(member);
    anyGone = true;
  }

  /** Notes the members that the root group has dropped. */
  void onRootDecision() {
    for (PeerAddress member : membership().members().values()) {
      if (root.membership().rankOf(member.incarnation()) < 0) {
        channel.onGone(member);
        anyGone = true;
      }
    }
  }

  @Override
  public void onDecision(Decision decision, long nowNs) {
    super.onDecision(decision, nowNs);
    anyGone = !membership().members().values().stream().allMatch(liveness.health()::isUsable);
    unconfirmed.retainAll(membership().members().values());
  }

  /** Returns whether it is waiting for a member that the root group has yet to drop. */
  boolean missesCrashedMember() {
    if (sequencer.isIdle() && !agreement.isUnderWay()) {
      return false;
    }
    for (PeerAddress member : membership().members().values()) {
      if (root.liveness.health().hasCrashed(member) && liveness.health().isUsable(member)) {
        return true;
      }
    }
    return false;
  }

  int tick(long nowNs) {
    if (!unconfirmed.isEmpty() && nowNs - greetNs >= 0) {
      greet(nowNs);
    }
    return tick(nowNs, anyGone && !sequencer.isIdle());
  }

  /** Returns whether it is unclaimed, deserted, and holds no verdict or message for a claim. */
  boolean isAbandoned() {
    return parent == null
        && anyGone
        && leaveProtocol.isStaying()
        && membership().round() == 0
        && !agreement.isUnderWay()
        && !lanes.p2pEngine().holdsMessages()
        && membership().members().values().stream()
            .allMatch(member -> context.isSelf(member) || !liveness.health().isUsable(member));
  }

  @Override
  boolean isIdle() {
    return super.isIdle() && unconfirmed.isEmpty();
  }

  @Override
  void onLeft() {
    for (PeerAddress member : membership().members().values()) {
      post.send(member.incarnation(), Encoder.of(MessageType.LEFT));
    }
    if (parent != null) {
      parent.children.remove(this);
    }
    stop(LeaveProtocol::closedUnder, null);
  }

  @Override
  public boolean isPresent(int rank) {
    PeerAddress member = descriptor.membership().members().get(rank);
    return member != null
        && view().active().contains(rank)
        && liveness.health().isUsable(member)
        && !context.detector().health().hasCrashed(member);
  }

  @Override
  public int syncedRanks() {
    return view().active().size();
  }
}
