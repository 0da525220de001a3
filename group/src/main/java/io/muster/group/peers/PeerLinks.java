package io.muster.group.peers;

import io.muster.core.RendezvousException;
import io.muster.core.memory.BufferPool;
import io.muster.core.memory.SharedHeap;
import io.muster.elastic.FailureDetector;
import io.muster.elastic.Membership;
import io.muster.group.peers.PeerLink.State;
import io.muster.transport.LinkMux;
import io.muster.transport.LoopbackLink;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;
import java.util.stream.Stream;

/**
 * The data links to the members of the root group, which all groups share.
 *
 * <p>Invariant: a link is closed only after the last frame that came through it has been read. So a
 * message that a member sent before it died or left is still delivered.
 */
public final class PeerLinks {
  /** The loss cause of a member that leaves in good order. */
  public static final String HAS_CLOSED = "has closed its group";

  /**
   * In a group up to this size every collective uses every link, so opening them late saves
   * nothing.
   */
  private static final int MAX_MEMBERS_LINKED_AT_ONCE = 8;

  private static final int MAX_FRAMES_PER_DRAIN = 64;

  private final Network network;
  private final FailureDetector detector;
  private final long failureTimeoutNs;
  private final Map<Long, PeerLink> byIncarnation = new LinkedHashMap<>();

  /**
   * The links that either end has needed, or that are being drained. Only these are visited in each
   * cycle: a large group uses few.
   */
  private PeerLink[] links = new PeerLink[0];

  private int drainedCount;

  /** The buffers of all that runs on these links. */
  private final BufferPool buffers;

  public PeerLinks(
      Network network, FailureDetector detector, long failureTimeoutNs, BufferPool buffers) {
    this.buffers = buffers;
    this.network = network;
    this.detector = detector;
    this.failureTimeoutNs = failureTimeoutNs;
  }

  SharedHeap heap() {
    return network.sharedHeap();
  }

  BufferPool buffers() {
    return buffers;
  }

  /**
   * Adds the links to new members of the root group, and closes those to former ones.
   *
   * @param evictionCauses for each slot, why its member was evicted, or the empty text
   */
  public void update(Membership membership, IntFunction<String> evictionCauses, long nowNs) {
    for (PeerLink link : List.copyOf(byIncarnation.values())) {
      if (membership.rankOf(link.address.incarnation()) < 0) {
        String evicted = evictionCauses.apply(link.rank);
        // A member that is dropped alive has been fenced here. A crash may be news to this rank.
        String failed =
            detector.health().isUnreachable(link.address) ? "could not be reached" : "has died";
        onLost(link.address, evicted.isEmpty() ? failed : evicted);
        close(link);
        byIncarnation.remove(link.address.incarnation());
        detector.drop(link.address, evicted);
      }
    }
    for (Map.Entry<Integer, PeerAddress> member : membership.members().entrySet()) {
      if (!byIncarnation.containsKey(member.getValue().incarnation())) {
        add(member.getKey(), member.getValue(), membership, nowNs);
      }
    }
    links = byIncarnation.values().stream().filter(link -> link.isInUse).toArray(PeerLink[]::new);
    detector.onMembership(membership);
  }

  private void add(int rank, PeerAddress address, Membership membership, long nowNs) {
    LinkMux mux = isSelf(address) ? LinkMux.on(new LoopbackLink(buffers)) : network.mux(address);
    PeerLink link = new PeerLink(rank, address, mux);
    byIncarnation.put(address.incarnation(), link);
    mux.onFirstUse(() -> onFirstUse(link));
    if (!isSelf(address)) {
      detector.watch(address, nowNs);
      if (membership.members().size() <= MAX_MEMBERS_LINKED_AT_ONCE) {
        network.openLink(address);
      }
    }
  }

  private void onFirstUse(PeerLink link) {
    if (!isSelf(link.address) && link.state() == State.OPEN) {
      detector.onLinkUsed(link.address);
    }
    use(link);
  }

  private void use(PeerLink link) {
    if (!link.isInUse && link.state() != State.DRAINED) {
      link.isInUse = true;
      links = Arrays.copyOf(links, links.length + 1);
      links[links.length - 1] = link;
    }
  }

  private boolean isSelf(PeerAddress address) {
    return address.incarnation() == network.self().incarnation();
  }

  /** Returns the link to a process. One that has been dropped gets a link that is drained. */
  PeerLink to(PeerAddress address) {
    PeerLink link = byIncarnation.get(address.incarnation());
    if (link == null) {
      link = new PeerLink(-1, address, LinkMux.unused());
      link.advanceTo(State.DRAINED, "is no longer a member");
    }
    return link;
  }

  /** Notes that a member is leaving in good order. */
  public void onLeaving(PeerAddress member) {
    to(member).advanceTo(State.LEAVING, HAS_CLOSED);
  }

  /** Notes that a member will never act again. */
  public void onLost(PeerAddress member, String cause) {
    PeerLink link = to(member);
    link.advanceTo(State.DRAINING, cause);
    use(link);
  }

  /** Returns whether a member has said that it leaves in good order. */
  public boolean hasClosed(PeerAddress member) {
    return HAS_CLOSED.equals(to(member).lossCause());
  }

  /** Returns whether a member has gone, and its last frame has been read. */
  public boolean isDrained(PeerAddress member) {
    return to(member).state() == State.DRAINED;
  }

  /** Returns how many links have been drained, so that a caller can tell when another has. */
  public int drainedCount() {
    return drainedCount;
  }

  /** Closes the links that have been drained, and reports broken ones. Returns the work done. */
  public int tick(long nowNs) {
    int work = 0;
    for (PeerLink link : links) {
      if (link.state() == State.DRAINING) {
        work += link.mux.drain();
        if (!link.mux.hasFramesInFlight() && !network.isOpening(link.address)) {
          close(link);
          work++;
        }
      } else if (link.hasJustBroken(nowNs, failureTimeoutNs)) {
        detector.onLinkBroken(link.address);
      }
    }
    return work;
  }

  private void close(PeerLink link) {
    if (link.state() != State.DRAINED) {
      link.advanceTo(State.DRAINED, null);
      drainedCount++;
      link.mux.drain();
      network.closeLink(link.address);
    }
  }

  /** Copies frames out of every link, to make room for their senders. Returns how many. */
  public int drain() {
    int work = 0;
    for (PeerLink link : links) {
      for (int i = 0; i < MAX_FRAMES_PER_DRAIN && link.mux.poll(); i++) {
        work++;
      }
    }
    return work;
  }

  /**
   * Polls each link {@linkplain LinkMux#pollForParkedLanes for its parked lanes}. Returns the work
   * done.
   */
  public int pollForParkedLanes() {
    int work = 0;
    for (PeerLink link : links) {
      work += link.mux.pollForParkedLanes();
    }
    return work;
  }

  /** Returns whether any link {@linkplain LinkMux#needsDutyCycle needs a duty cycle}. */
  public boolean needDutyCycle() {
    for (PeerLink link : links) {
      if (link.mux.needsDutyCycle()) {
        return true;
      }
    }
    return false;
  }

  /** Ends a duty cycle. Returns how many frames were handed to their lanes in it. */
  public int flush() {
    int work = 0;
    for (PeerLink link : links) {
      work += link.mux.flush();
    }
    return work;
  }

  /** Returns whether all that was sent has left, and no link is being drained. */
  public boolean isIdle() {
    for (PeerLink link : links) {
      if (!link.mux.isFlushed() || link.state() == State.DRAINING) {
        return false;
      }
    }
    return true;
  }

  /** Returns the names of the transports that the open links to other ranks use. */
  public List<String> transports() {
    return Stream.of(links)
        .filter(link -> !isSelf(link.address))
        .flatMap(link -> Stream.ofNullable(link.mux.transport()))
        .distinct()
        .sorted()
        .toList();
  }

  /**
   * Returns the members that have not answered a heartbeat yet, or whose links are still opening.
   *
   * @throws RendezvousException if a link cannot be opened
   */
  public List<Integer> unreadyRanks() {
    List<Integer> ranks = new ArrayList<>();
    for (PeerLink link : byIncarnation.values()) {
      if (link.state() != State.OPEN || isSelf(link.address)) {
        continue;
      }
      if (link.mux.fault() != null || link.isBroken()) {
        String why = link.mux.fault() != null ? link.mux.fault() : link.mux.whyDisconnected();
        throw new RendezvousException("Cannot open a link to rank " + link.rank + ": " + why + ".");
      }
      if (!detector.health().handshakeDone().contains(link.address.incarnation())
          || (byIncarnation.size() <= MAX_MEMBERS_LINKED_AT_ONCE && !link.mux.isOpen())) {
        ranks.add(link.rank);
      }
    }
    return ranks;
  }
}
