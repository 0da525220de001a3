package io.muster.group;

import io.muster.core.internal.Fingerprints;
import io.muster.elastic.Membership;
import io.muster.elastic.MessageType;
import io.muster.group.diagnostics.FlightRecorder;
import io.muster.group.membership.LeaveProtocol;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;

/**
 * A rank's subgroups, of every depth. It opens one when the program makes it or a peer describes
 * it, whichever comes first, and routes its messages.
 */
final class SubgroupRegistry {
  private final NodeContext context;
  private final Group.Host host;
  private final Map<SubgroupDescriptor.Key, Subgroup> byKey = new LinkedHashMap<>();

  /** How many of each family the program has made. Those that are not open have been closed. */
  private final Map<Long, Integer> made = new HashMap<>();

  /** The subgroups that this rank has left without the program ever claiming them. */
  private final Set<SubgroupDescriptor.Key> leftUnclaimed = new HashSet<>();

  /** The open subgroups that the program has not claimed. */
  private final Set<Subgroup> unclaimed = new LinkedHashSet<>();

  private final SubgroupScheduler<Subgroup> scheduler;

  /** Whether a group has been closed or revoked since the unclaimed subgroups were last checked. */
  private boolean mayHaveOrphans;

  private long nextOrphanCheckNs;

  /** The {@link PeerLinks#drainedCount} at the last tick. */
  private int drainedLinksSeen;

  SubgroupRegistry(NodeContext context, Group.Host host) {
    this.context = context;
    this.host = host;
    nextOrphanCheckNs = context.nowNs();
    scheduler = new SubgroupScheduler<>(context.links(), this::tick, nextOrphanCheckNs);
  }

  /** Returns the subgroups that have not stopped. */
  List<Subgroup> all() {
    return byKey.values().stream().filter(subgroup -> !subgroup.hasStopped()).toList();
  }

  /**
   * Returns the next subgroup of these ranks of a parent. An empty slot stays empty in it.
   *
   * @param isElastic whether it serves an {@link ElasticSubgroup}. Those are counted apart from the
   *     program's own, and start at the parent's epoch, so that the epoch rises from one to the
   *     next.
   */
  Subgroup claim(Group parent, List<Integer> ranks, boolean isElastic) {
    Membership membership = parent.appliedMembership();
    // A revocation may have kept some members from making what others made, so all count anew.
    long family = Fingerprints.mix(parent.identity().id(), membership.generation());
    family = isElastic ? ~family : family;
    SortedMap<Integer, PeerAddress> members = new TreeMap<>();
    for (int slot = 0; slot < ranks.size(); slot++) {
      PeerAddress member = membership.members().get(ranks.get(slot));
      family = Fingerprints.mix(family, member == null ? ranks.get(slot) : member.incarnation());
      if (member != null) {
        members.put(slot, member);
      }
    }
    SubgroupDescriptor.Key key =
        new SubgroupDescriptor.Key(family, made.merge(family, 1, Integer::sum) - 1);
    Subgroup subgroup = byKey.get(key);
    if (subgroup == null) {
      String name = "subgroup " + ranks + (parent.name().isEmpty() ? "" : " of " + parent.name());
      subgroup =
          add(
              new SubgroupDescriptor(
                  key,
                  parent instanceof Subgroup above ? above.descriptor().key() : null,
                  membership.generation(),
                  FlightRecorder.abbreviate(name),
                  parent.identity().depth() + 1,
                  host.root().membership().round(),
                  Membership.initial(isElastic ? membership.epoch() : 0, ranks.size(), members)));
    }
    unclaimed.remove(subgroup);
    return subgroup;
  }

  private Subgroup add(SubgroupDescriptor descriptor) {
    Subgroup subgroup = new Subgroup(context, host, descriptor, scheduler);
    byKey.put(descriptor.key(), subgroup);
    unclaimed.add(subgroup);
    return subgroup;
  }

  /** Takes a {@link MessageType#SUBGROUP} message from a member of the root group. */
  void onMessage(long peer, Decoder message, long nowNs) {
    SubgroupDescriptor.Key key = SubgroupDescriptor.Key.decode(message);
    MessageType type = message.getEnum(MessageType.class);
    Subgroup subgroup = byKey.get(key);
    if (subgroup == null && (hasLeft(key) || !host.root().isMember())) {
      if (type != MessageType.LEFT) {
        context.network().send(peer, key.wrap(Encoder.of(MessageType.LEFT)));
      }
    } else if (subgroup == null && type == MessageType.SUBGROUP_OPEN && message.getBoolean()) {
      SubgroupDescriptor descriptor = SubgroupDescriptor.decode(key, message);
      // A rank that is a decision behind would take the newest members for dropped ones. It waits
      // for the message to be repeated.
      if (descriptor.rootRound() <= host.root().membership().round()
          && descriptor.membership().rankOf(context.network().self().incarnation()) >= 0) {
        subgroup = add(descriptor);
      }
    }
    if (subgroup != null) {
      subgroup.onMessage(peer, type, message, nowNs);
    }
  }

  private boolean hasLeft(SubgroupDescriptor.Key key) {
    Subgroup subgroup = byKey.get(key);
    return subgroup != null
        ? !subgroup.isMember()
        : key.serial() < made.getOrDefault(key.family(), 0) || leftUnclaimed.contains(key);
  }

  /** Returns whether the program can no longer claim it: the parent was closed or revoked first. */
  private boolean isOrphan(SubgroupDescriptor descriptor) {
    SubgroupDescriptor.Key key = descriptor.parent();
    Group parent = key == null ? host.root() : byKey.get(key);
    return (key == null ? !host.root().isMember() : hasLeft(key))
        || (parent != null && parent.membership().generation() > descriptor.parentGeneration());
  }

  void onRootDecision() {
    byKey.values().forEach(Subgroup::onRootDecision);
  }

  /**
   * Has every subgroup look at a change that may concern it: a crash, or a link that is drained.
   */
  void wakeAll() {
    for (Subgroup subgroup : byKey.values()) {
      subgroup.wakeToTick();
    }
  }

  void onSubgroupsOrphaned() {
    mayHaveOrphans |= !unclaimed.isEmpty();
  }

  SubgroupScheduler<Subgroup> scheduler() {
    return scheduler;
  }

  /** Ticks the subgroups that need it. Returns zero if nothing happened. */
  int tick(long nowNs) {
    if (drainedLinksSeen != context.links().drainedCount()) {
      drainedLinksSeen = context.links().drainedCount();
      wakeAll();
    }
    if (mayHaveOrphans && nowNs - nextOrphanCheckNs >= 0) {
      // Not at every close, since a program may close thousands one after another.
      nextOrphanCheckNs = nowNs + unclaimed.size() * SubgroupScheduler.SWEEP_INTERVAL_PER_GROUP_NS;
      mayHaveOrphans = false;
      unclaimed.forEach(Subgroup::wakeToTick);
    }
    return scheduler.tick(nowNs);
  }

  /** Ticks one subgroup, and ends it if nobody will use it. */
  private int tick(Subgroup subgroup, long nowNs) {
    int work = subgroup.tick(nowNs);
    if (!subgroup.isClaimed() && subgroup.isMember() && isOrphan(subgroup.descriptor())) {
      leftUnclaimed.add(subgroup.descriptor().key());
      subgroup.leave();
      work++;
    } else if (subgroup.isAbandoned()) {
      subgroup.stop(LeaveProtocol::closedFailure);
    }
    if (subgroup.hasStopped()) {
      byKey.remove(subgroup.descriptor().key());
      unclaimed.remove(subgroup);
      work++;
    }
    return work;
  }

  boolean isIdle() {
    return scheduler.isIdle()
        && !mayHaveOrphans
        && drainedLinksSeen == context.links().drainedCount();
  }

  boolean anyClaimed() {
    return byKey.size() > unclaimed.size();
  }
}
