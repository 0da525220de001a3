package io.muster.store.cluster;

import static java.util.Objects.requireNonNull;

import io.muster.store.net.Timeouts;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongSupplier;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One member's view, the proposals that it has accepted, and what it knows of its peers.
 * Thread-safe.
 *
 * <p>An answer to a heartbeat can grant a <em>membership lease</em>: the promise to accept no view
 * without the asker for the failure timeout. A leader with leases from all members therefore knows
 * that no other exists. And a member that crashes or stops while its grant runs cannot have gone on
 * without the holder, which may then excuse it (see {@link IndexQuorum}).
 *
 * <p>A peer has <em>stopped</em> if its host accepts connections to its port, so the network works,
 * but it neither answers nor sends anything for {@link #STOPPED_NS}. A member that was stopped for
 * that long notices when it goes on, because it watches for gaps of {@link #STALL_NS} in its own
 * answering.
 */
final class IndexMembership {
  private static final long FAILURE_NS = Timeouts.FAILURE.toNanos();
  private static final long PROBE_NS = Timeouts.PROBE.toNanos();

  /**
   * How long the holder relies on a lease. It is less than was granted, to allow for clock drift.
   */
  private static final long LEASE_NS = FAILURE_NS * 8 / 10;

  private static final long STOPPED_NS = FAILURE_NS * 9 / 10;
  private static final long STALL_NS = FAILURE_NS * 6 / 10;

  /**
   * The longest time from the first to the last acceptance of a view. Forming it ends the members'
   * stalls and excuses, so no whole stop may fit in between.
   */
  private static final long MAX_FORMING_NS = STOPPED_NS - STALL_NS;

  /**
   * How many heartbeats a silent peer must miss. Time alone passes while this process is paused.
   */
  private static final int MIN_MISSES = 3;

  private static final long NEVER = Long.MIN_VALUE / 2;

  /** The answer to a heartbeat. */
  record HeartbeatReply(MemberStatus status, boolean grantsLease) {}

  /** What this member knows of another. */
  private static final class Peer {
    final IndexMember member;

    /** When it last answered, or became a peer. */
    long answeredNs;

    /** The heartbeats that it has missed since. */
    int misses;

    /** When its last heartbeat came. */
    long askedNs = NEVER;

    /** When the lease that it has granted this member ends. */
    long leaseEndNs = NEVER;

    /** When the lease that this member has granted it ends. */
    long grantEndNs = NEVER;

    /** Until when it gets no new lease, because the coordinator wants to go on without it. */
    long withheldUntilNs = NEVER;

    /** When it began to look stopped, while under its lease, or {@link #NEVER} if it does not. */
    long stoppedSinceNs = NEVER;

    /** When it last looked stopped. */
    long lookedStoppedNs = NEVER;

    boolean dead;
    boolean excused;
    boolean needsNewView;

    Peer(IndexMember member, long nowNs) {
      this.member = member;
      answeredNs = nowNs;
    }

    boolean isSilent(long nowNs) {
      return misses >= MIN_MISSES && nowNs - answeredNs >= FAILURE_NS;
    }

    boolean isAbsent(long nowNs) {
      return dead || isSilent(nowNs);
    }
  }

  private final IndexMember self;

  /** Gives nanoseconds that are not negative. */
  private final LongSupplier clock;

  private IndexView view = IndexView.NONE;

  /** In the order of their numbers. While there are any, this member applies no commands. */
  private final List<ViewProposal> pending = new ArrayList<>();

  /** The other members of {@link #view} and of the {@link #pending} views, by id. */
  private final Map<Long, Peer> peers = new LinkedHashMap<>();

  private long revision;

  /** When this member was last known to answer on its port. */
  private long responsiveNs;

  private boolean stalled;

  /** Whether it has stalled since it last accepted a proposal. */
  private boolean stalledAgain;

  /** Whether this incarnation is over. It then grants and accepts nothing, as if it had crashed. */
  private boolean ended;

  IndexMembership(IndexMember self, LongSupplier clock) {
    this.self = self;
    this.clock = clock;
    responsiveNs = clock.getAsLong();
  }

  IndexMember self() {
    return self;
  }

  synchronized IndexView view() {
    return view;
  }

  synchronized void end() {
    ended = true;
  }

  synchronized boolean isEnded() {
    return ended;
  }

  /** Starts a store whose only member is this one. */
  synchronized void found(long store) {
    assert view.isNone() && pending.isEmpty() : "a node that has begun to join founds no store";
    install(new IndexView(store, 1, List.of(self)));
  }

  /**
   * Returns the time, after noting a stall if there has been one. Every decision starts with this.
   */
  private long now() {
    long nowNs = clock.getAsLong();
    if (nowNs - responsiveNs >= STALL_NS) {
      responsiveNs = nowNs;
      stalled = true;
      stalledAgain = true;
      revision++;
    }
    return nowNs;
  }

  synchronized MemberStatus status() {
    long nowNs = now();
    return new MemberStatus(
        self,
        view,
        revision,
        List.copyOf(pending),
        stalled,
        coordinator(nowNs),
        idsOf(peer -> peer.dead),
        idsOf(peer -> peer.excused));
  }

  private List<Long> idsOf(Predicate<Peer> test) {
    return peers.values().stream().filter(test).map(peer -> peer.member.id()).toList();
  }

  private long coordinator(long nowNs) {
    for (IndexMember member : view.members()) {
      Peer peer = peers.get(member.id());
      if (peer == null
          || (!peer.dead && (!peer.isSilent(nowNs) || nowNs - peer.askedNs < FAILURE_NS))) {
        return member.id();
      }
    }
    return 0;
  }

  synchronized List<IndexMember> peers() {
    return peers.values().stream().filter(peer -> !peer.dead).map(peer -> peer.member).toList();
  }

  /** Returns the peers that are neither dead nor silent. */
  synchronized List<IndexMember> presentPeers() {
    long nowNs = now();
    return peers.values().stream()
        .filter(peer -> !peer.isAbsent(nowNs))
        .map(peer -> peer.member)
        .toList();
  }

  /** Returns the peers that have been silent for the failure timeout. */
  synchronized List<IndexMember> silentPeers() {
    long nowNs = now();
    return peers.values().stream()
        .filter(peer -> !peer.dead && peer.isSilent(nowNs))
        .map(peer -> peer.member)
        .toList();
  }

  /** Returns whether this member knows that its view is the latest, and may apply its commands. */
  synchronized boolean isCurrent() {
    long nowNs = now();
    for (Peer peer : peers.values()) {
      if (nowNs >= peer.leaseEndNs) {
        return false;
      }
    }
    return isOpen(view.number());
  }

  /** Returns whether this is the member's view, and it has accepted no later one. */
  synchronized boolean isOpen(long number) {
    return !ended && !view.isNone() && view.number() == number && pending.isEmpty();
  }

  /** Returns the view if this member is its leader and may answer commands, and otherwise null. */
  synchronized @Nullable IndexView viewIfLeading() {
    return view.isLedBy(self) && isCurrent() ? view : null;
  }

  /** Returns whether it is for this member to try to form a new view now. */
  synchronized boolean shouldPropose() {
    long nowNs = now();
    return !ended
        && coordinator(nowNs) == self.id()
        && (stalled
            || !pending.isEmpty()
            || peers.values().stream().anyMatch(peer -> peer.isAbsent(nowNs) || peer.needsNewView));
  }

  // Heartbeats

  /** Answers a heartbeat, or returns null if this incarnation is over. */
  synchronized @Nullable HeartbeatReply onHeartbeat(MemberStatus sender) {
    long nowNs = now();
    learn(sender.view());
    long id = sender.self().id();
    Peer peer = peers.get(id);
    boolean grants = false;
    if (peer != null) {
      peer.askedNs = nowNs;
      peer.stoppedSinceNs = NEVER;
      grants =
          (view.isNone() || view.contains(id))
              && pending.stream().allMatch(proposal -> proposal.view().contains(id))
              && !peer.excused
              && nowNs >= peer.withheldUntilNs;
      peer.grantEndNs = grants ? nowNs + FAILURE_NS : peer.grantEndNs;
    }
    return ended ? null : new HeartbeatReply(status(), grants);
  }

  synchronized void onReply(long sentNs, HeartbeatReply reply) {
    long nowNs = now();
    learn(reply.status.view());
    Peer peer = peers.get(reply.status.self().id());
    if (peer != null) {
      peer.answeredNs = nowNs;
      peer.misses = 0;
      peer.stoppedSinceNs = NEVER;
      peer.needsNewView =
          reply.status.needsNewView() && reply.status.view().number() == view.number();
      peer.leaseEndNs =
          reply.grantsLease ? Math.max(peer.leaseEndNs, sentNs + LEASE_NS) : peer.leaseEndNs;
    }
  }

  /** Notes that a peer's port is closed, or belongs to another incarnation. */
  synchronized void onDead(IndexMember member) {
    long nowNs = now();
    Peer peer = peers.get(member.id());
    if (peer != null) {
      peer.dead = true;
      peer.excused |= nowNs < peer.leaseEndNs;
    }
  }

  /**
   * Notes a heartbeat that had no answer.
   *
   * @param hostAccepts whether a new connection to the peer's port was accepted promptly even so
   */
  synchronized void onMiss(IndexMember member, long sentNs, boolean hostAccepts) {
    long nowNs = now();
    Peer peer = peers.get(member.id());
    if (peer == null) {
      return;
    }
    peer.misses++;
    if (!hostAccepts || Math.max(peer.askedNs, peer.answeredNs) > sentNs) {
      peer.stoppedSinceNs = NEVER;
    } else if (peer.stoppedSinceNs == NEVER || nowNs - peer.lookedStoppedNs > 3 * PROBE_NS) {
      peer.stoppedSinceNs = nowNs < peer.leaseEndNs ? Math.max(sentNs, nowNs - PROBE_NS) : NEVER;
    } else {
      peer.excused |= nowNs - peer.stoppedSinceNs >= STOPPED_NS;
    }
    peer.lookedStoppedNs = nowNs;
  }

  /**
   * Returns whether this member has just answered all its peers. If not, the caller should find out
   * whether it can answer at all, and call {@link #onAnsweredItself}.
   */
  synchronized boolean checkResponsive() {
    long nowNs = now();
    long oldestNs =
        peers.values().stream()
            .filter(peer -> !peer.dead)
            .mapToLong(peer -> peer.askedNs)
            .min()
            .orElse(nowNs);
    responsiveNs = Math.max(responsiveNs, oldestNs);
    return nowNs - oldestNs < PROBE_NS;
  }

  synchronized void onAnsweredItself(long sentNs) {
    var _ = now();
    responsiveNs = Math.max(responsiveNs, sentNs);
  }

  // Views

  /** Takes note of a view that has been formed. A member that is not in a later one is over. */
  synchronized void learn(IndexView formed) {
    if (formed.number() <= view.number() || ended) {
      return;
    }
    if (formed.contains(self.id())) {
      install(formed);
    } else if (formed.store() == view.store()) {
      end();
    }
  }

  /**
   * Accepts a proposal, unless this member has changed since the proposer saw its status, or has
   * granted a lease to a live peer that the proposal leaves out. It then lets that lease run out.
   *
   * @param dead the ids of the members that any of the proposal's has found dead
   */
  synchronized boolean accept(ViewProposal proposal, long seenRevision, List<Long> dead) {
    long nowNs = now();
    if (ended || revision != seenRevision) {
      return false;
    }
    List<Long> leased =
        idsOf(
            peer ->
                nowNs < peer.grantEndNs
                    && !proposal.view().contains(peer.member.id())
                    && !dead.contains(peer.member.id()));
    leased.forEach(id -> requireNonNull(peers.get(id)).withheldUntilNs = nowNs + FAILURE_NS / 2);
    if (!leased.isEmpty()) {
      return false;
    }
    pending.removeIf(earlier -> earlier.proposer() == proposal.proposer());
    pending.add(proposal);
    revision++;
    stalledAgain = false;
    updatePeers(nowNs);
    for (IndexMember member : proposal.view().members()) {
      Peer peer = peers.get(member.id());
      if (peer != null && !peer.dead) {
        peer.excused = false;
        peer.stoppedSinceNs = NEVER;
        peer.withheldUntilNs = NEVER;
      }
    }
    return true;
  }

  /**
   * Forms this member's own proposal, which all of its members have accepted since {@code startNs}.
   * Returns false if that took too long, or this member has accepted another meanwhile.
   */
  synchronized boolean form(ViewProposal proposal, long startNs) {
    boolean valid =
        now() - startNs < MAX_FORMING_NS
            && !ended
            && !pending.isEmpty()
            && pending.getLast().equals(proposal);
    if (valid) {
      install(proposal.view());
    }
    return valid;
  }

  private void install(IndexView formed) {
    long nowNs = now();
    view = formed;
    revision++;
    pending.removeIf(proposal -> proposal.view().number() <= formed.number());
    stalled &= stalledAgain || !pending.isEmpty();
    updatePeers(nowNs);
    peers.values().forEach(peer -> peer.needsNewView = false);
  }

  private void updatePeers(long nowNs) {
    List<IndexMember> all =
        Stream.concat(Stream.of(view), pending.stream().map(ViewProposal::view))
            .flatMap(each -> each.members().stream())
            .filter(member -> member.id() != self.id())
            .toList();
    peers.values().removeIf(peer -> !all.contains(peer.member));
    all.forEach(member -> peers.computeIfAbsent(member.id(), _ -> new Peer(member, nowNs)));
  }
}
