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
 * The ports to the members of the top group, which all groups share, and the ending of each: frames
 * are read to the last before a peer counts as gone.
 */
final class PeerLinks {
  /** In a group up to this size every collective uses every link, so waiting saves nothing. */
  private static final int MAX_MEMBERS_LINKED_AT_ONCE = 8;

  private static final int MAX_FRAMES_PER_DRAIN = 64;

  /** The way to one member. */
  static final class PeerLink {
    final int rank;
    final PeerAddress contact;
    final LinkMux port;

    /** Why it sends no more, as the end of a sentence about it. */
    @Nullable String fate;

    /** Whether its last frame has been read. */
    boolean retired;

    private boolean ending;
    private boolean faultReported;
    private @Nullable Long severedNs;

    private PeerLink(int rank, PeerAddress contact, LinkMux port) {
      this.rank = rank;
      this.contact = contact;
      this.port = port;
    }
  }

  private final Network network;
  private final FailureDetector detector;
  private final long failureTimeoutNs;
  private final Map<Long, PeerLink> byIncarnation = new LinkedHashMap<>();
  private PeerLink[] lines = new PeerLink[0];
  private int retirements;

  PeerLinks(Network network, FailureDetector detector, long failureTimeoutNs) {
    this.failureTimeoutNs = failureTimeoutNs;
    this.network = network;
    this.detector = detector;
  }

  /** Takes on those who are new on the top group's roster, and drops those who are not on it. */
  void follow(Membership roster, long nowNs) {
    for (PeerLink line : lines) {
      if (roster.rankOf(line.contact.incarnation()) < 0) {
        onEnding(
            line.contact,
            detector.health().hasCrashed(line.contact) ? "has died" : "could not be reached");
        retire(line);
        byIncarnation.remove(line.contact.incarnation());
        detector.drop(line.contact, nowNs);
      }
    }
    for (Map.Entry<Integer, PeerAddress> member : roster.members().entrySet()) {
      if (!byIncarnation.containsKey(member.getValue().incarnation())) {
        add(member.getKey(), member.getValue(), roster, nowNs);
      }
    }
    lines = byIncarnation.values().toArray(new PeerLink[0]);
  }

  private void add(int rank, PeerAddress contact, Membership roster, long nowNs) {
    boolean self = contact.incarnation() == network.self().incarnation();
    LinkMux port = self ? LinkMux.on(new LoopbackLink()) : network.port(contact);
    byIncarnation.put(contact.incarnation(), new PeerLink(rank, contact, port));
    if (!self) {
      detector.watch(contact, nowNs);
      if (roster.members().size() <= MAX_MEMBERS_LINKED_AT_ONCE) {
        network.openLink(contact);
      }
    }
  }

  /** Returns the line to a process. One that has been dropped gets a line that is retired. */
  PeerLink to(PeerAddress contact) {
    PeerLink line = byIncarnation.get(contact.incarnation());
    if (line == null) {
      line = new PeerLink(-1, contact, LinkMux.unused());
      line.fate = "is no longer a member";
      line.retired = true;
    }
    return line;
  }

  /** Notes that a member is leaving in good order, so that its link may close at any time. */
  void onLeaving(PeerAddress member, String fate) {
    PeerLink line = to(member);
    line.fate = line.fate != null ? line.fate : fate;
  }

  /** Notes that a member will never act again. */
  void onEnding(PeerAddress member, String fate) {
    onLeaving(member, fate);
    to(member).ending = true;
  }

  /** Returns a number that changes whenever a line is retired. */
  int retirements() {
    return retirements;
  }

  /** Retires the lines whose last frames have come, and reports broken links. Returns the work. */
  int tick(long nowNs) {
    int work = 0;
    for (PeerLink line : lines) {
      if (line.ending && !line.retired) {
        work += line.port.empty();
        if (!line.port.hasFramesInFlight() && !network.isOpening(line.contact)) {
          retire(line);
          work++;
        }
      } else if (line.fate == null && !line.faultReported && isBroken(line, nowNs)) {
        line.faultReported = true;
        detector.onLinkBroken(line.contact, nowNs);
      }
    }
    return work;
  }

  /** A connection also ends when its peer dies or leaves, which is given time to become known. */
  private boolean isBroken(PeerLink line, long nowNs) {
    if (line.severedNs == null && line.port.isSevered()) {
      line.severedNs = nowNs;
    }
    return line.port.fault() != null
        || (line.severedNs != null && nowNs - line.severedNs >= failureTimeoutNs);
  }

  private void retire(PeerLink line) {
    if (!line.retired) {
      line.retired = true;
      retirements++;
      line.port.empty();
      network.closeLink(line.contact);
    }
  }

  /** Takes frames out of every link, at the cost of copies. */
  int drain() {
    int work = 0;
    for (PeerLink line : lines) {
      for (int i = 0; i < MAX_FRAMES_PER_DRAIN && line.port.poll(); i++) {
        work++;
      }
    }
    return work;
  }

  /** Returns whether any port {@linkplain LinkMux#needsDutyCycle needs a duty cycle}. */
  boolean needDutyCycle() {
    for (PeerLink line : lines) {
      if (line.port.needsDutyCycle()) {
        return true;
      }
    }
    return false;
  }

  /** Ends a duty cycle. Returns how many frames were handed to their lanes in it. */
  int flush() {
    int work = 0;
    for (PeerLink line : lines) {
      work += line.port.flush();
    }
    return work;
  }

  /** Returns whether all that was sent has left, and no line is being retired. */
  boolean isIdle() {
    for (PeerLink line : lines) {
      if (!line.port.isFlushed() || (line.ending && !line.retired)) {
        return false;
      }
    }
    return true;
  }

  /** Returns the transports of the links to other ranks that are open. */
  List<String> transports() {
    return Stream.of(lines)
        .filter(line -> line.contact.incarnation() != network.self().incarnation())
        .flatMap(line -> Stream.ofNullable(line.port.transport()))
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
    for (PeerLink line : lines) {
      if (line.fate != null || line.contact.incarnation() == network.self().incarnation()) {
        continue;
      }
      if (line.port.fault() != null) {
        throw new RendezvousException(
            "Cannot open a link to rank " + line.rank + ": " + line.port.fault() + ".");
      }
      if (!detector.health().greeted().contains(line.contact.incarnation())
          || (lines.length <= MAX_MEMBERS_LINKED_AT_ONCE && !line.port.isOpen())) {
        ranks.add(line.rank);
      }
    }
    return ranks;
  }
}
