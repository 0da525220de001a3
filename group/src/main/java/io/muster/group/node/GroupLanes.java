package io.muster.group.node;

import static java.util.Objects.requireNonNull;

import io.muster.elastic.Membership;
import io.muster.p2p.P2pEngine;
import io.muster.p2p.Transfer;
import io.muster.transport.Lane;
import io.muster.transport.PeerAddress;
import io.muster.transport.TrafficCounters;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * One group's lanes to its members, and the messenger on them. What depends on a member that has
 * gone fails only once its last frame has been read.
 */
final class GroupLanes {
  private static final class Peer {
    final int rank;
    final PeerLinks.PeerLink link;
    final Lane lane;

    /** Why it sends no more to this group, as the end of a sentence about it. */
    @Nullable String lossCause;

    /** If it leaves in good order: where its frames end. */
    int mark;

    boolean retired;

    Peer(int rank, PeerLinks.PeerLink link, Lane lane) {
      this.rank = rank;
      this.link = link;
      this.lane = lane;
    }
  }

  private final PeerLinks links;
  private final long group;
  private final int self;
  private final TrafficCounters traffic;
  private final Map<Long, Peer> peers = new LinkedHashMap<>();
  private P2pEngine p2pEngine;
  private int retirementsSeen = -1;
  private boolean anyLeaving;

  GroupLanes(
      PeerLinks links, long group, Membership membership, int self, TrafficCounters traffic) {
    this.links = links;
    this.group = group;
    this.self = self;
    this.traffic = traffic;
    p2pEngine = new P2pEngine(self, membership.generation());
    follow(membership);
    p2pEngine.closeEmptySlots();
  }

  P2pEngine p2pEngine() {
    return p2pEngine;
  }

  /**
   * Takes on those who are new on a membership, and drops those who are not on it. Says their
   * fates.
   */
  List<String> follow(Membership membership) {
    List<String> losses = new ArrayList<>();
    for (Peer peer : List.copyOf(peers.values())) {
      if (membership.rankOf(peer.link.address.incarnation()) < 0) {
        retire(peer);
        losses.add("rank " + peer.rank + " " + peer.lossCause);
        peer.lane.close();
        peers.remove(peer.link.address.incarnation());
      }
    }
    p2pEngine.growTo(membership.size());
    for (Map.Entry<Integer, PeerAddress> member : membership.members().entrySet()) {
      Peer peer = peers.get(member.getValue().incarnation());
      if (peer == null) {
        peer = add(member.getKey(), member.getValue());
        p2pEngine.admit(peer.rank, peer.lane, membership.size());
      }
      peer.lane.beginRound(membership.round());
    }
    return losses;
  }

  private Peer add(int rank, PeerAddress address) {
    PeerLinks.PeerLink link = links.to(address);
    Peer peer = new Peer(rank, link, link.mux.openLane(group, traffic));
    peers.put(address.incarnation(), peer);
    // The root group's lanes are as old as their links.
    if (group == RootGroup.ROOT_GROUP || rank == self) {
      peer.lane.clearToSend();
    }
    return peer;
  }

  /** Fails every transfer and forgets every message, as all ranks do at the same decision. */
  void startOver(Membership membership, Function<Transfer, RuntimeException> failure) {
    p2pEngine.close(failure);
    p2pEngine = new P2pEngine(self, membership.generation());
    p2pEngine.growTo(membership.size());
    for (Peer peer : peers.values()) {
      p2pEngine.admit(peer.rank, peer.lane, membership.size());
    }
    for (Peer peer : peers.values()) {
      if (peer.retired) {
        p2pEngine.onGone(peer.rank, requireNonNull(peer.lossCause));
      }
    }
    p2pEngine.closeEmptySlots();
  }

  /**
   * Returns the lanes of a membership's members, in rank order. One that has since gone gets none.
   */
  List<Lane> of(Membership membership) {
    List<Lane> lanes = new ArrayList<>();
    for (PeerAddress member : membership.members().values()) {
      Peer peer = peers.get(member.incarnation());
      lanes.add(peer != null ? peer.lane : Lane.unused());
    }
    return lanes;
  }

  private Peer peer(PeerAddress member) {
    return requireNonNull(peers.get(member.incarnation()));
  }

  /** Notes that a member has opened its end. */
  void clearToSend(PeerAddress member) {
    peer(member).lane.clearToSend();
  }

  /** Notes that a member sends no frames after its mark. */
  void onLeaving(PeerAddress member, int mark) {
    Peer peer = peer(member);
    if (peer.lossCause == null) {
      peer.lossCause = LeaveProtocol.LOSS_CAUSE;
      peer.mark = mark;
      anyLeaving = true;
    }
  }

  /** Stops waiting for a member's frames. */
  void onGone(PeerAddress member) {
    retire(peer(member));
  }

  /** Returns whether a member's last frame has been read. */
  boolean isRetired(PeerAddress member) {
    Peer peer = peers.get(member.incarnation());
    return peer == null || peer.retired;
  }

  /** Retires the peers whose last frames have come. Returns the work done. */
  int tick() {
    if (isIdle()) {
      return 0;
    }
    retirementsSeen = links.retirements();
    anyLeaving = false;
    int work = 0;
    for (Peer peer : peers.values()) {
      if (!peer.retired && (peer.lossCause != null || peer.link.retired)) {
        work += peer.link.mux.drain();
        if (peer.link.retired || peer.link.mux.hasRead(peer.mark)) {
          retire(peer);
          work++;
        } else {
          anyLeaving = true;
        }
      }
    }
    return work;
  }

  private void retire(Peer peer) {
    if (!peer.retired) {
      peer.retired = true;
      peer.link.mux.drain();
      if (peer.lossCause == null) {
        peer.lossCause = peer.link.lossCause != null ? peer.link.lossCause : "has left the group";
      }
      p2pEngine.onGone(peer.rank, peer.lossCause);
    }
  }

  boolean isIdle() {
    return !anyLeaving && retirementsSeen == links.retirements();
  }

  void close() {
    peers.values().forEach(peer -> peer.lane.close());
  }
}
