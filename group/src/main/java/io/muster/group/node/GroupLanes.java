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
    final PeerLinks.PeerLink line;
    final Lane lane;

    /** Why it sends no more to this group, as the end of a sentence about it. */
    @Nullable String fate;

    /** If it leaves in good order: where its frames end. */
    int mark;

    boolean retired;

    Peer(int rank, PeerLinks.PeerLink line, Lane lane) {
      this.rank = rank;
      this.line = line;
      this.lane = lane;
    }
  }

  private final PeerLinks links;
  private final long group;
  private final int self;
  private final TrafficCounters traffic;
  private final Map<Long, Peer> peers = new LinkedHashMap<>();
  private P2pEngine messenger;
  private int retirementsSeen = -1;
  private boolean anyLeaving;

  GroupLanes(PeerLinks links, long group, Membership roster, int self, TrafficCounters traffic) {
    this.links = links;
    this.group = group;
    this.self = self;
    this.traffic = traffic;
    messenger = new P2pEngine(self, roster.generation());
    follow(roster);
    messenger.closeEmptySlots();
  }

  P2pEngine messenger() {
    return messenger;
  }

  /**
   * Takes on those who are new on a roster, and drops those who are not on it. Says their fates.
   */
  List<String> follow(Membership roster) {
    List<String> losses = new ArrayList<>();
    for (Peer peer : List.copyOf(peers.values())) {
      if (roster.rankOf(peer.line.contact.incarnation()) < 0) {
        retire(peer);
        losses.add("rank " + peer.rank + " " + peer.fate);
        peer.lane.close();
        peers.remove(peer.line.contact.incarnation());
      }
    }
    messenger.growTo(roster.size());
    for (Map.Entry<Integer, PeerAddress> member : roster.members().entrySet()) {
      Peer peer = peers.get(member.getValue().incarnation());
      if (peer == null) {
        peer = add(member.getKey(), member.getValue());
        messenger.admit(peer.rank, peer.lane, roster.size());
      }
      peer.lane.beginRound(roster.round());
    }
    return losses;
  }

  private Peer add(int rank, PeerAddress contact) {
    PeerLinks.PeerLink line = links.to(contact);
    Peer peer = new Peer(rank, line, line.port.openLane(group, traffic));
    peers.put(contact.incarnation(), peer);
    // The top group's lanes are as old as their links.
    if (group == RootGroup.TOP_GROUP || rank == self) {
      peer.lane.clearToSend();
    }
    return peer;
  }

  /** Fails every transfer and forgets every message, as all ranks do at the same decision. */
  void startOver(Membership roster, Function<Transfer, RuntimeException> failure) {
    messenger.close(failure);
    messenger = new P2pEngine(self, roster.generation());
    messenger.growTo(roster.size());
    for (Peer peer : peers.values()) {
      messenger.admit(peer.rank, peer.lane, roster.size());
    }
    for (Peer peer : peers.values()) {
      if (peer.retired) {
        messenger.onGone(peer.rank, requireNonNull(peer.fate));
      }
    }
    messenger.closeEmptySlots();
  }

  /** Returns the lanes of a roster's members, in rank order. One that has since gone gets none. */
  List<Lane> of(Membership roster) {
    List<Lane> lanes = new ArrayList<>();
    for (PeerAddress member : roster.members().values()) {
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
    if (peer.fate == null) {
      peer.fate = LeaveProtocol.FATE;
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
      if (!peer.retired && (peer.fate != null || peer.line.retired)) {
        work += peer.line.port.empty();
        if (peer.line.retired || peer.line.port.hasRead(peer.mark)) {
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
      peer.line.port.empty();
      if (peer.fate == null) {
        peer.fate = peer.line.fate != null ? peer.line.fate : "has left the group";
      }
      messenger.onGone(peer.rank, peer.fate);
    }
  }

  boolean isIdle() {
    return !anyLeaving && retirementsSeen == links.retirements();
  }

  void close() {
    peers.values().forEach(peer -> peer.lane.close());
  }
}
