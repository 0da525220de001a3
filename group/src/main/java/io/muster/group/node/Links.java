package io.muster.group.node;

import static java.util.Objects.requireNonNull;

import io.muster.core.RendezvousException;
import io.muster.elastic.FailureDetector;
import io.muster.elastic.Roster;
import io.muster.p2p.Messenger;
import io.muster.transport.Contact;
import io.muster.transport.MemoryLink;
import io.muster.transport.Network;
import io.muster.transport.Port;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The ports to the members, and the ending of each: frames are read to the last before a peer
 * counts as gone.
 */
final class Links {
  static final int TOP_GROUP = 0;

  /** In a group up to this size every collective uses every link, so waiting saves nothing. */
  private static final int MAX_MEMBERS_LINKED_AT_ONCE = 8;

  private static final int MAX_FRAMES_PER_DRAIN = 64;

  private static final class Peer {
    final int rank;
    final Contact contact;
    final Port port;

    /** Why it sends no more, as the end of a sentence about it. */
    @Nullable String fate;

    boolean retired;
    boolean faultReported;

    Peer(int rank, Contact contact, Port port) {
      this.rank = rank;
      this.contact = contact;
      this.port = port;
    }
  }

  private final Network network;
  private final FailureDetector detector;
  private final Messenger messenger;
  private final Map<Long, Peer> byIncarnation = new LinkedHashMap<>();
  private Peer[] peers = new Peer[0];

  Links(Network network, FailureDetector detector, Messenger messenger) {
    this.network = network;
    this.detector = detector;
    this.messenger = messenger;
  }

  /**
   * Takes on those who are new on a roster, and drops those who are not on it. Says what became of
   * each of those.
   */
  List<String> follow(Roster roster, long nowNs) {
    List<String> losses = new ArrayList<>();
    for (Peer peer : peers) {
      if (roster.rankOf(peer.contact.incarnation()) < 0) {
        peer.fate =
            peer.fate != null
                ? peer.fate
                : detector.health().hasCrashed(peer.contact) ? "has died" : "could not be reached";
        losses.add("rank " + peer.rank + " " + peer.fate);
        retire(peer);
        byIncarnation.remove(peer.contact.incarnation());
        detector.drop(peer.contact, nowNs);
      }
    }
    messenger.growTo(roster.size());
    for (Map.Entry<Integer, Contact> member : roster.members().entrySet()) {
      if (!byIncarnation.containsKey(member.getValue().incarnation())) {
        add(member.getKey(), member.getValue(), roster, nowNs);
      }
    }
    peers = byIncarnation.values().toArray(new Peer[0]);
    return losses;
  }

  private void add(int rank, Contact contact, Roster roster, long nowNs) {
    boolean self = contact.incarnation() == network.self().incarnation();
    Port port = self ? Port.on(new MemoryLink()) : network.port(contact);
    byIncarnation.put(contact.incarnation(), new Peer(rank, contact, port));
    messenger.admit(rank, port, roster.size());
    if (!self) {
      detector.watch(contact, nowNs);
      if (roster.members().size() <= MAX_MEMBERS_LINKED_AT_ONCE) {
        network.openLink(contact);
      }
    }
  }

  /**
   * Returns the ports of a roster's members, in rank order. One that has since gone gets a dead
   * port.
   */
  List<Port> portsOf(Roster roster) {
    List<Port> ports = new ArrayList<>();
    for (Contact member : roster.members().values()) {
      Peer peer = byIncarnation.get(member.incarnation());
      ports.add(peer != null ? peer.port : Port.unused());
    }
    return ports;
  }

  /** Notes that a member sends no more frames. */
  void onEnding(Contact member, String fate) {
    Peer peer = byIncarnation.get(member.incarnation());
    if (peer != null && peer.fate == null) {
      peer.fate = fate;
    }
  }

  /** Returns what has become of a member, if it is ending. */
  @Nullable String fateOf(Contact member) {
    Peer peer = byIncarnation.get(member.incarnation());
    return peer == null ? null : peer.fate;
  }

  /** Returns whether a member's last frame has been read. */
  boolean isRetired(Contact member) {
    Peer peer = byIncarnation.get(member.incarnation());
    return peer == null || peer.retired;
  }

  /**
   * Retires the peers whose last frames have come, and reports broken links. Returns the work done.
   */
  int tick(long nowNs) {
    int work = 0;
    for (Peer peer : peers) {
      if (peer.fate != null && !peer.retired) {
        work += empty(peer.port);
        if (!peer.port.hasFramesInFlight() && !network.isOpening(peer.contact)) {
          retire(peer);
          work++;
        }
      } else if (peer.fate == null && peer.port.fault() != null && !peer.faultReported) {
        peer.faultReported = true;
        detector.onLinkBroken(peer.contact, nowNs);
      }
    }
    return work;
  }

  private void retire(Peer peer) {
    if (!peer.retired) {
      peer.retired = true;
      empty(peer.port);
      network.closeLink(peer.contact);
      messenger.onGone(peer.rank, requireNonNull(peer.fate));
    }
  }

  private static int empty(Port port) {
    int frames = 0;
    while (port.poll(true)) {
      frames++;
    }
    return frames;
  }

  /** Takes frames out of every link, at the cost of copies. */
  int drain() {
    int work = 0;
    for (Peer peer : peers) {
      for (int i = 0; i < MAX_FRAMES_PER_DRAIN && peer.port.poll(true); i++) {
        work++;
      }
    }
    return work;
  }

  void flush() {
    for (Peer peer : peers) {
      peer.port.flush();
    }
  }

  void finishSending() {
    for (Peer peer : peers) {
      peer.port.finishSending();
    }
  }

  /** Returns whether all that was sent has left, and no peer is being retired. */
  boolean isIdle() {
    for (Peer peer : peers) {
      if (!peer.port.isFlushed() || (peer.fate != null && !peer.retired)) {
        return false;
      }
    }
    return true;
  }

  /**
   * Returns the members that have not yet shaken hands, or whose links are still opening.
   *
   * @throws RendezvousException if a link cannot be opened
   */
  List<Integer> unready() {
    List<Integer> ranks = new ArrayList<>();
    for (Peer peer : peers) {
      if (peer.fate != null || peer.contact.incarnation() == network.self().incarnation()) {
        continue;
      }
      if (peer.port.fault() != null) {
        throw new RendezvousException(
            "Cannot open a link to rank " + peer.rank + ": " + peer.port.fault() + ".");
      }
      if (!detector.health().greeted().contains(peer.contact.incarnation())
          || (peers.length <= MAX_MEMBERS_LINKED_AT_ONCE && !peer.port.isOpen())) {
        ranks.add(peer.rank);
      }
    }
    return ranks;
  }
}
