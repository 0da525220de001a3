package io.muster.group.node;

import static java.util.Objects.requireNonNull;

import io.muster.elastic.Roster;
import io.muster.p2p.Messenger;
import io.muster.p2p.Transfer;
import io.muster.transport.Contact;
import io.muster.transport.Lane;
import io.muster.transport.Traffic;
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
final class Lanes {
  private static final class Peer {
    final int rank;
    final Links.Line line;
    final Lane lane;

    /** Why it sends no more to this group, as the end of a sentence about it. */
    @Nullable String fate;

    /** If it leaves in good order: where its frames end. */
    int mark;

    boolean retired;

    Peer(int rank, Links.Line line, Lane lane) {
      this.rank = rank;
      this.line = line;
      this.lane = lane;
    }
  }

  private final Links links;
  private final long group;
  private final int self;
  private final Traffic traffic;
  private final Map<Long, Peer> peers = new LinkedHashMap<>();
  private Messenger messenger;
  private int retirementsSeen = -1;
  private boolean anyLeaving;

  Lanes(Links links, long group, Roster roster, int self, Traffic traffic) {
    this.links = links;
    this.group = group;
    this.self = self;
    this.traffic = traffic;
    messenger = new Messenger(self, roster.generation());
    follow(roster);
    messenger.closeEmptySlots();
  }

  Messenger messenger() {
    return messenger;
  }

  /**
   * Takes on those who are new on a roster, and drops those who are not on it. Says their fates.
   */
  List<String> follow(Roster roster) {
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
    for (Map.Entry<Integer, Contact> member : roster.members().entrySet()) {
      Peer peer = peers.get(member.getValue().incarnation());
      if (peer == null) {
        peer = add(member.getKey(), member.getValue());
        messenger.admit(peer.rank, peer.lane, roster.size());
      }
      peer.lane.beginRound(roster.round());
    }
    return losses;
  }

  private Peer add(int rank, Contact contact) {
    Links.Line line = links.to(contact);
    Peer peer = new Peer(rank, line, line.port.openLane(group, traffic));
    peers.put(contact.incarnation(), peer);
    // The top group's lanes are as old as their links.
    if (group == Member.TOP_GROUP || rank == self) {
      peer.lane.clearToSend();
    }
    return peer;
  }

  /** Fails every transfer and forgets every message, as all ranks do at the same decision. */
  void startOver(Roster roster, Function<Transfer, RuntimeException> failure) {
    messenger.close(failure);
    messenger = new Messenger(self, roster.generation());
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
  List<Lane> of(Roster roster) {
    List<Lane> lanes = new ArrayList<>();
    for (Contact member : roster.members().values()) {
      Peer peer = peers.get(member.incarnation());
      lanes.add(peer != null ? peer.lane : Lane.unused());
    }
    return lanes;
  }

  private Peer peer(Contact member) {
    return requireNonNull(peers.get(member.incarnation()));
  }

  /** Notes that a member has opened its end. */
  void clearToSend(Contact member) {
    peer(member).lane.clearToSend();
  }

  /** Notes that a member sends no frames after its mark. */
  void onLeaving(Contact member, int mark) {
    Peer peer = peer(member);
    if (peer.fate == null) {
      peer.fate = Exit.FATE;
      peer.mark = mark;
      anyLeaving = true;
    }
  }

  /** Stops waiting for a member's frames. */
  void onGone(Contact member) {
    retire(peer(member));
  }

  /** Returns whether a member's last frame has been read. */
  boolean isRetired(Contact member) {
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
