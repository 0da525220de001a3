package io.muster.group.node;

import io.muster.core.RendezvousException;
import io.muster.elastic.FailureDetector;
import io.muster.elastic.Membership;
import io.muster.transport.LinkMux;
import io.muster.transport.LoopbackLink;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The muxes to the members of the root group, which all groups share, and the ending of each:
 * frames are read to the last before a peer counts as gone.
 */
final class PeerLinks {
  /** In a group up to this size every collective uses every link, so waiting saves nothing. */
  private static final int MAX_MEMBERS_LINKED_AT_ONCE = 8;

  private static final int MAX_FRAMES_PER_DRAIN = 64;

  /** The way to one member. */
  static final class PeerLink {
    final int rank;
    final PeerAddress address;
    final LinkMux mux;

    /** Why it sends no more, as the end of a sentence about it. */
    @Nullable String lossCause;

    /** Whether its last frame has been read. */
    boolean retired;

    private boolean ending;
    private boolean faultReported;
    private @Nullable Long disconnectedNs;

    private PeerLink(int rank, PeerAddress address, LinkMux mux) {
      this.rank = rank;
      this.address = address;
      this.mux = mux;
    }
  }

  private final Network network;
  private final FailureDetector detector;
  private final long failureTimeoutNs;
  private final Map<Long, PeerLink> byIncarnation = new LinkedHashMap<>();
  private PeerLink[] links = new PeerLink[0];
  private int retirements;

  PeerLinks(Network network, FailureDetector detector, long failureTimeoutNs) {
    this.failureTimeoutNs = failureTimeoutNs;
    this.network = network;
    this.detector = detector;
  }

  /**
   * Takes on those who are new on the root group's membership, and drops those who are not on it.
   */
  void follow(Membership membership, long nowNs) {
    for (PeerLink link : links) {
      if (membership.rankOf(link.address.incarnation()) < 0) {
        onEnding(
            link.address,
            detector.health().hasCrashed(link.address) ? "has died" : "could not be reached");
        retire(link);
        byIncarnation.remove(link.address.incarnation());
        detector.drop(link.address, nowNs);
      }
    }
    for (Map.Entry<Integer, PeerAddress> member : membership.members().entrySet()) {
      if (!byIncarnation.containsKey(member.getValue().incarnation())) {
        add(member.getKey(), member.getValue(), membership, nowNs);
      }
    }
    links = byIncarnation.values().toArray(new PeerLink[0]);
  }

  private void add(int rank, PeerAddress address, Membership membership, long nowNs) {
    boolean self = address.incarnation() == network.self().incarnation();
    LinkMux mux = self ? LinkMux.on(new LoopbackLink()) : network.mux(address);
    byIncarnation.put(address.incarnation(), new PeerLink(rank, address, mux));
    if (!self) {
      detector.watch(address, nowNs);
      if (membership.members().size() <= MAX_MEMBERS_LINKED_AT_ONCE) {
        network.openLink(address);
      }
    }
  }

  /** Returns the line to a process. One that has been dropped gets a line that is retired. */
  PeerLink to(PeerAddress address) {
    PeerLink link = byIncarnation.get(address.incarnation());
    if (link == null) {
      link = new PeerLink(-1, address, LinkMux.unused());
      link.lossCause = "is no longer a member";
      link.retired = true;
    }
    return link;
  }

  /** Notes that a member is leaving in good order, so that its link may close at any time. */
  void onLeaving(PeerAddress member, String lossCause) {
    PeerLink link = to(member);
    link.lossCause = link.lossCause != null ? link.lossCause : lossCause;
  }

  /** Notes that a member will never act again. */
  void onEnding(PeerAddress member, String lossCause) {
    onLeaving(member, lossCause);
    to(member).ending = true;
  }

  /** Returns a number that changes whenever a line is retired. */
  int retirements() {
    return retirements;
  }

  /** Retires the lines whose last frames have come, and reports broken links. Returns the work. */
  int tick(long nowNs) {
    int work = 0;
    for (PeerLink link : links) {
      if (link.ending && !link.retired) {
        work += link.mux.drain();
        if (!link.mux.hasFramesInFlight() && !network.isOpening(link.address)) {
          retire(link);
          work++;
        }
      } else if (link.lossCause == null && !link.faultReported && isBroken(link, nowNs)) {
        link.faultReported = true;
        detector.onLinkBroken(link.address, nowNs);
      }
    }
    return work;
  }

  /** A connection also ends when its peer dies or leaves, which is given time to become known. */
  private boolean isBroken(PeerLink link, long nowNs) {
    if (link.disconnectedNs == null && link.mux.isDisconnected()) {
      link.disconnectedNs = nowNs;
    }
    return link.mux.fault() != null
        || (link.disconnectedNs != null && nowNs - link.disconnectedNs >= failureTimeoutNs);
  }

  private void retire(PeerLink link) {
    if (!link.retired) {
      link.retired = true;
      retirements++;
      link.mux.drain();
      network.closeLink(link.address);
    }
  }

  /** Takes frames out of every link, at the cost of copies. */
  int drain() {
    int work = 0;
    for (PeerLink link : links) {
      for (int i = 0; i < MAX_FRAMES_PER_DRAIN && link.mux.poll(); i++) {
        work++;
      }
    }
    return work;
  }

  /** Returns whether any mux {@linkplain LinkMux#needsDutyCycle needs a duty cycle}. */
  boolean needDutyCycle() {
    for (PeerLink link : links) {
      if (link.mux.needsDutyCycle()) {
        return true;
      }
    }
    return false;
  }

  /** Ends a duty cycle. Returns how many frames were handed to their lanes in it. */
  int flush() {
    int work = 0;
    for (PeerLink link : links) {
      work += link.mux.flush();
    }
    return work;
  }

  /** Returns whether all that was sent has left, and no line is being retired. */
  boolean isIdle() {
    for (PeerLink link : links) {
      if (!link.mux.isFlushed() || (link.ending && !link.retired)) {
        return false;
      }
    }
    return true;
  }

  /** Returns the transports of the links to other ranks that are open. */
  List<String> transports() {
    return Stream.of(links)
        .filter(link -> link.address.incarnation() != network.self().incarnation())
        .flatMap(link -> Stream.ofNullable(link.mux.transport()))
        .distinct()
        .sorted()
        .toList();
  }

  /**
   * Returns the members that have not yet shaken hands, or whose links are still opening.
   *
   * @throws RendezvousException if a link cannot be opened
   */
  List<Integer> unready() {
    List<Integer> ranks = new ArrayList<>();
    for (PeerLink link : links) {
      if (link.lossCause != null || link.address.incarnation() == network.self().incarnation()) {
        continue;
      }
      if (link.mux.fault() != null) {
        throw new RendezvousException(
            "Cannot open a link to rank " + link.rank + ": " + link.mux.fault() + ".");
      }
      if (!detector.health().handshakeDone().contains(link.address.incarnation())
          || (links.length <= MAX_MEMBERS_LINKED_AT_ONCE && !link.mux.isOpen())) {
        ranks.add(link.rank);
      }
    }
    return ranks;
  }
}
