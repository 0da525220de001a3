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
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.function.Predicate;
import java.util.stream.Stream;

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

  /** The values of {@link #byKey}, for the loops of the data path. */
  private Subgroup[] open = new Subgroup[0];

  SubgroupRegistry(NodeContext context, Group.Host host) {
    this.context = context;
    this.host = host;
  }

  /** Returns the subgroups that have not stopped. */
  List<Subgroup> all() {
    return Stream.of(open).filter(subgroup -> !subgroup.hasStopped()).toList();
  }

  /** Returns the next subgroup of these ranks of a parent. An empty slot stays empty in it. */
  Subgroup claim(Group parent, List<Integer> ranks) {
    Membership membership = parent.appliedMembership();
    // A revocation may have kept some members from making what others made, so all count anew.
    long family = Fingerprints.mix(parent.identity().id(), membership.generation());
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
                  Membership.initial(ranks.size(), members)));
    }
    return subgroup;
  }

  private Subgroup add(SubgroupDescriptor descriptor) {
    Subgroup subgroup = new Subgroup(context, host, descriptor);
    byKey.put(descriptor.key(), subgroup);
    open = byKey.values().toArray(new Subgroup[0]);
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
    } else if (subgroup == null && type == MessageType.SUBGROUP_OPEN) {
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
    for (Subgroup subgroup : open) {
      subgroup.onRootDecision();
    }
  }

  /** Runs one duty cycle of each subgroup's data path. */
  int doWork() {
    int work = 0;
    for (Subgroup subgroup : open) {
      work += subgroup.doWork();
    }
    return work;
  }

  /** Ticks each subgroup, and ends those that nobody will use. Returns zero if nothing happened. */
  int tick(long nowNs) {
    int work = 0;
    for (Subgroup subgroup : open) {
      work += subgroup.tick(nowNs);
      if (!subgroup.isClaimed() && subgroup.isMember() && isOrphan(subgroup.descriptor())) {
        leftUnclaimed.add(subgroup.descriptor().key());
        subgroup.leave();
        work++;
      } else if (subgroup.isAbandoned()) {
        subgroup.stop(LeaveProtocol::closedFailure);
      }
      if (subgroup.hasStopped()) {
        byKey.remove(subgroup.descriptor().key());
        open = byKey.values().toArray(new Subgroup[0]);
      }
    }
    return work;
  }

  boolean awaitCrashedMember() {
    return any(Subgroup::awaitsCrashedMember);
  }

  boolean anyClaimed() {
    return any(Group::isClaimed);
  }

  /** Returns whether any open subgroup passes a test. Unlike a stream, it leaves no garbage. */
  boolean any(Predicate<Subgroup> test) {
    for (Subgroup subgroup : open) {
      if (test.test(subgroup)) {
        return true;
      }
    }
    return false;
  }
}
