package io.muster.group.peers;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.BufferPool;
import io.muster.core.memory.SharedHeap;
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
import java.util.Objects;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * One group's lanes to its members, and the point-to-point engine that runs on them.
 *
 * <p>Invariant: a send or a receive fails for a member that has gone only after that member's last
 * frame for this group has been read.
 */
public final class GroupLanes {
  /** The id of the root group's lanes. A subgroup's id is a digest of its key. */
  public static final long ROOT_GROUP_ID = 0;

  private static final class Peer {
    final int rank;
    final PeerLink link;
    final Lane lane;

    /** Why it sends no more to this group, as the end of a sentence about it; else null. */
    @Nullable String lossCause;

    /** If it leaves in good order: how many frames it had sent on its link by then. */
    int framesSent;

    /** Whether its last frame has been read. */
    boolean drained;

    Peer(int rank, PeerLink link, Lane lane) {
      this.rank = rank;
      this.link = link;
      this.lane = lane;
    }
  }

  private final PeerLinks links;
  private final long groupId;
  private final int self;
  private final TrafficCounters traffic;
  private final Map<Long, Peer> peers = new LinkedHashMap<>();
  private P2pEngine p2p;

  /** The {@link PeerLinks#drainedCount} at the last tick. */
  private int drainedLinksSeen = -1;

  private boolean anyLeaving;
  private boolean parked;

  /** Opens a lane to each member, for the rank {@code self}. */
  public GroupLanes(
      PeerLinks links, long groupId, Membership membership, int self, TrafficCounters traffic) {
    this.links = links;
    this.groupId = groupId;
    this.self = self;
    this.traffic = traffic;
    p2p = new P2pEngine(self, membership.generation(), heap());
    update(membership);
    p2p.closeEmptySlots();
  }

  /** Returns this rank's number in the group. */
  public int self() {
    return self;
  }

  /** Returns the pool from which the group takes its small buffers. */
  public BufferPool buffers() {
    return links.buffers();
  }

  /** Returns this rank's memory that the peers on its host read in place. */
  public SharedHeap heap() {
    return links.heap();
  }

  /**
   * Sets what {@linkplain Lane#wakeBy wakes} a group that admits nobody, and so gets no new lanes.
   */
  public void wakeBy(Runnable wake) {
    peers.values().forEach(peer -> peer.lane.wakeBy(wake));
  }

  /** Says whether the group waits {@linkplain Lane#setParked without polling}. */
  public void setParked(boolean parked) {
    if (this.parked != parked) {
      this.parked = parked;
      for (Peer peer : peers.values()) {
        peer.lane.setParked(parked);
      }
    }
  }

  /** Returns the engine of the current generation. A revocation replaces it. */
  public P2pEngine p2p() {
    return p2p;
  }

  /**
   * Opens lanes to new members, and closes those to former ones. Returns a clause about each that
   * was lost, such as "rank 2 has died".
   */
  public List<String> update(Membership membership) {
    setParked(false);
    List<String> losses = new ArrayList<>();
    for (Peer peer : List.copyOf(peers.values())) {
      if (membership.rankOf(peer.link.address.incarnation()) < 0) {
        finishDraining(peer);
        losses.add("rank " + peer.rank + " " + peer.lossCause);
        peer.lane.close();
        peers.remove(peer.link.address.incarnation());
      }
    }
    p2p.growTo(membership.size());
    for (Map.Entry<Integer, PeerAddress> member : membership.members().entrySet()) {
      Peer peer = peers.get(member.getValue().incarnation());
      if (peer == null) {
        peer = add(member.getKey(), member.getValue());
        p2p.admit(peer.rank, peer.lane, membership.size());
      }
      peer.lane.beginRound(membership.round());
    }
    return losses;
  }

  private Peer add(int rank, PeerAddress address) {
    PeerLink link = links.to(address);
    Peer peer = new Peer(rank, link, link.mux.openLane(groupId, traffic, buffers()));
    peers.put(address.incarnation(), peer);
    // A peer opens its lane of the root group with the link, so no frame can arrive before that.
    if (groupId == ROOT_GROUP_ID || rank == self) {
      peer.lane.allowSending();
    }
    return peer;
  }

  /** Fails every transfer and forgets every message, as all ranks do at the same revocation. */
  public void startGeneration(Membership membership, Function<Transfer, RuntimeException> failure) {
    p2p.close(failure);
    p2p = new P2pEngine(self, membership.generation(), heap());
    p2p.growTo(membership.size());
    for (Peer peer : peers.values()) {
      p2p.admit(peer.rank, peer.lane, membership.size());
    }
    for (Peer peer : peers.values()) {
      if (peer.drained) {
        p2p.onGone(peer.rank, requireNonNull(peer.lossCause));
      }
    }
    p2p.closeEmptySlots();
  }

  /** Returns the members' lanes in rank order. A member that has since gone gets an unused one. */
  public List<Lane> of(Membership membership) {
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

  /** Notes that a member has opened its end of the lane. */
  public void allowSending(PeerAddress member) {
    peer(member).lane.allowSending();
  }

  /** Returns how many frames this rank has sent on the link to a member, in all groups. */
  public int framesSentTo(PeerAddress member) {
    return peer(member).link.mux.mark();
  }

  /** Notes that a member leaves, and that its frames for this group end at that count. */
  public void onLeaving(PeerAddress member, int framesSent) {
    Peer peer = peer(member);
    if (peer.lossCause == null) {
      peer.lossCause = PeerLinks.HAS_CLOSED;
      peer.framesSent = framesSent;
      anyLeaving = true;
    }
  }

  /** Returns whether a member has said that it leaves this group in good order. */
  public boolean hasClosed(PeerAddress member) {
    return PeerLinks.HAS_CLOSED.equals(peer(member).lossCause);
  }

  /** Stops waiting for the frames of a member that has left. */
  public void onLeft(PeerAddress member) {
    finishDraining(peer(member));
  }

  /** Returns whether a member's last frame has been read. */
  public boolean isDrained(PeerAddress member) {
    Peer peer = peers.get(member.incarnation());
    return peer == null || peer.drained;
  }

  /** Reads the last frames of the members that are going. Returns the work done. */
  public int tick() {
    if (isIdle()) {
      return 0;
    }
    drainedLinksSeen = links.drainedCount();
    anyLeaving = false;
    int work = 0;
    for (Peer peer : peers.values()) {
      boolean linkDrained = peer.link.state() == PeerLink.State.DRAINED;
      if (!peer.drained && (peer.lossCause != null || linkDrained)) {
        work += peer.link.mux.drain();
        if (linkDrained || peer.link.mux.hasRead(peer.framesSent)) {
          finishDraining(peer);
          work++;
        } else {
          anyLeaving = true;
        }
      }
    }
    return work;
  }

  private void finishDraining(Peer peer) {
    if (!peer.drained) {
      peer.drained = true;
      peer.link.mux.drain();
      if (peer.lossCause == null) {
        peer.lossCause = Objects.requireNonNullElse(peer.link.lossCause(), "has left the group");
      }
      p2p.onLost(peer.rank, peer.lossCause);
    }
  }

  public boolean isIdle() {
    return !anyLeaving && drainedLinksSeen == links.drainedCount();
  }

  /** Fails every transfer, and closes the lanes. */
  public void close(Function<Transfer, RuntimeException> failure) {
    setParked(false);
    p2p.close(failure);
    peers.values().forEach(peer -> peer.lane.close());
  }
}
