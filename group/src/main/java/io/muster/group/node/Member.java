package io.muster.group.node;

import io.muster.core.internal.Durations;
import io.muster.core.internal.Ranks;
import io.muster.elastic.Agreement;
import io.muster.elastic.Candidate;
import io.muster.elastic.Decision;
import io.muster.elastic.Door;
import io.muster.elastic.FailureDetector;
import io.muster.elastic.Health;
import io.muster.elastic.Notices;
import io.muster.elastic.Report;
import io.muster.elastic.Roster;
import io.muster.elastic.Topic;
import io.muster.p2p.Messenger;
import io.muster.transport.Contact;
import io.muster.transport.Network;
import io.muster.transport.wire.Decoder;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/** A rank while it is in a group: its collectives and messages, and its part in the agreement. */
final class Member implements Agreement.Host, AutoCloseable {
  /** An agreement takes at most a silence and a lease for each failure. This allows for three. */
  private static final int PATIENCE_IN_FAILURE_TIMEOUTS = 6;

  private static final int MAX_CYCLES_BEFORE_REPORT = 32;

  final int rank;
  final Links links;
  final Sequencer sequencer;
  final Messenger messenger;
  final Departures departures;

  private final Network network;
  private final FailureDetector detector;
  private final Consumer<String> warnings;
  private final NodeSettings settings;
  private final Door door;
  private final Notices notices;
  private final Agreement agreement;

  private Roster roster;
  private @Nullable Health health;
  private boolean anyCrashed;
  private boolean anyUnreachable;

  /** The last collective that was found past its deadline, and when that was. */
  private long overdueSequence = -1;

  private long overdueSinceNs;
  private long lastExpiryNs;
  private boolean extending;
  private int ranksOnThisMachine;
  private @Nullable String eviction;

  // For other threads to read.
  private volatile Set<Integer> presentRanks = Set.of();
  private volatile Set<Integer> ungreetedRanks = Set.of();

  /** Enters a group: as a founder, or by a decision that welcomes this rank. */
  Member(
      Network network,
      FailureDetector detector,
      LongSupplier clock,
      Consumer<String> warnings,
      NodeSettings settings,
      Roster roster,
      @Nullable Decision welcome) {
    this.warnings = warnings;
    this.network = network;
    this.detector = detector;
    this.settings = settings;
    this.roster = roster;
    lastExpiryNs = clock.getAsLong();
    rank = roster.rankOf(network.self().incarnation());
    messenger = new Messenger(rank, Links.TOP_GROUP, settings.timeoutNs());
    links = new Links(network, detector, messenger);
    links.follow(roster, lastExpiryNs);
    messenger.closeEmptySlots();
    door = new Door(network, detector);
    notices = new Notices(network);
    departures = new Departures(network, links, Agreement.retryNs(settings.failureTimeoutNs()));
    sequencer = new Sequencer(new Attempt(links, roster, rank), door, detector, clock, welcome);
    agreement =
        new Agreement(network, detector, settings.failureTimeoutNs(), roster, welcome, this);
  }

  Roster roster() {
    return roster;
  }

  /** Returns why this rank is no longer a member, if it is not. */
  @Nullable String eviction() {
    return eviction;
  }

  void evict(String reason) {
    eviction = reason;
  }

  void extendTo(int size) {
    extending = true;
    messenger.growTo(size);
    sequencer.extendTo(size);
  }

  int doWork() {
    // While frozen, collectives' frames must not stand in the way of messages.
    boolean frozen = agreement.isFrozen();
    int work = (frozen ? 0 : sequencer.doWork()) + messenger.doWork(frozen || sequencer.isIdle());
    links.flush();
    return work;
  }

  void onMessage(long peer, Topic topic, Decoder message, long nowNs) {
    int from = roster.rankOf(peer);
    if (topic == Topic.DECISION) {
      agreement.onDecision(Decision.decode(message), nowNs); // Its sender may be new to this rank.
    } else if (from < 0) {
      if (topic == Topic.KNOCK) {
        door.onKnock(peer, message);
        health = null;
      }
    } else {
      switch (topic) {
        case AGREEMENT -> agreement.onMessage(from, message, nowNs);
        case NOTICE -> notices.onMessage(peer, message);
        case KNOCK -> agreement.repeatDecision(peer);
        case LEAVING -> departures.onLeaving(roster.contact(from), message.getLong());
        case PASSED -> departures.onPassed(roster.contact(from));
        case GONE -> {
          links.onEnding(roster.contact(from), "has left the group");
          detector.onGone(roster.contact(from), nowNs);
        }
        case DECISION, REFUSAL -> {}
      }
    }
  }

  /** Minds the peers' health and all deadlines. Returns zero if nothing happened. */
  @SuppressWarnings("ReferenceEquality")
  int tick(long nowNs) {
    if (health != detector.health()) {
      onHealth(detector.health());
    }
    int work = links.tick(nowNs) + (sequencer.tick(nowNs) ? 1 : 0);
    if (nowNs - lastExpiryNs >= Node.TICK_NS) {
      lastExpiryNs = nowNs;
      messenger.expire(nowNs);
    }
    if (extending && !sequencer.isExtending()) {
      extending = false;
      messenger.closeEmptySlots();
    }
    mindDeadline(nowNs);
    // A crash matters only to a collective, and most are ranks that leave at the end of a job.
    if (anyUnreachable
        || isOverdue()
        || (anyCrashed && !sequencer.isIdle())
        || sequencer.needsDecision(notices, nowNs)) {
      agreement.raiseAlarm(nowNs);
    }
    return work + (eviction == null && agreement.tick(nowNs) ? 1 : 0);
  }

  private void onHealth(Health next) {
    health = next;
    anyCrashed = false;
    anyUnreachable = false;
    int neighbours = 0;
    Set<Integer> present = new HashSet<>();
    Set<Integer> ungreeted = new HashSet<>();
    for (Map.Entry<Integer, Contact> member : roster.members().entrySet()) {
      Contact contact = member.getValue();
      if (next.hasCrashed(contact)) {
        anyCrashed = true;
        links.onEnding(contact, "has died");
      } else {
        anyUnreachable |= next.isUnreachable(contact);
        present.add(member.getKey());
        neighbours += contact.machine() == network.self().machine() ? 1 : 0;
      }
      if (member.getKey() != rank && !next.greeted().contains(contact.incarnation())) {
        ungreeted.add(member.getKey());
      }
    }
    for (Candidate candidate : door.candidates()) {
      if (candidate.rank() != Candidate.ANY_RANK) {
        present.add(candidate.rank());
      }
    }
    ranksOnThisMachine = neighbours;
    presentRanks = present;
    ungreetedRanks = ungreeted;
    if (next.evicted()) {
      eviction =
          "the others could not reach it for " + Durations.format(settings.failureTimeoutNs());
    }
  }

  /**
   * A deadline only asks the agreement to abort. A rank that can get no answer gives up its place.
   */
  private void mindDeadline(long nowNs) {
    boolean overdue = sequencer.waitedNs(nowNs) >= settings.timeoutNs();
    if (overdue && !isOverdue()) {
      overdueSequence = sequencer.sequence();
      overdueSinceNs = nowNs;
    }
    if (overdue
        && (!agreement.seesMajority()
            || (nowNs - overdueSinceNs) / PATIENCE_IN_FAILURE_TIMEOUTS
                > settings.failureTimeoutNs())) {
      eviction = "it could not reach most of the group by its deadline";
    }
  }

  private boolean isOverdue() {
    return overdueSequence == sequencer.sequence() && !sequencer.isIdle();
  }

  @Override
  public Report report() {
    // Frames that have already come may finish the collective, which then need not be undone.
    long sequence = sequencer.sequence();
    int cycles = 0;
    while (cycles < MAX_CYCLES_BEFORE_REPORT && sequencer.sequence() == sequence && doWork() > 0) {
      cycles++;
    }
    return sequencer.report(isOverdue(), settings.throwsOnFailure());
  }

  @Override
  public void onDecision(Decision decision, long nowNs) {
    Roster next = decision.roster();
    if (next.rankOf(network.self().incarnation()) < 0) {
      eviction = "the others dropped it";
      return;
    }
    List<String> losses = links.follow(next, nowNs);
    notices.keepOnly(next);
    roster = next;
    if (!extending) {
      messenger.closeEmptySlots();
    }
    door.onDecision(decision);
    sequencer.onDecision(decision);
    overdueSequence = -1;
    onHealth(detector.health());
    if (!losses.isEmpty() && !settings.throwsOnFailure()) {
      warnings.accept(
          "Rank "
              + rank
              + " goes on with "
              + Ranks.name(next.ranks())
              + ": "
              + String.join(", and ", losses)
              + ".");
    }
  }

  /** Returns whether a rank is a live member, or is connected and able to join. From any thread. */
  boolean isPresent(int rank) {
    return presentRanks.contains(rank);
  }

  /** Returns how many members of the view this rank has shaken hands with. From any thread. */
  int syncedRanks() {
    Set<Integer> ungreeted = ungreetedRanks;
    return (int)
        sequencer.view().active().stream().filter(member -> !ungreeted.contains(member)).count();
  }

  boolean isDeciding() {
    return agreement.isUnderWay();
  }

  int ranksOnThisMachine() {
    return ranksOnThisMachine;
  }

  boolean isIdle() {
    return sequencer.isIdle()
        && messenger.isIdle()
        && links.isIdle()
        && departures.isIdle()
        && !agreement.isUnderWay();
  }

  /** Fails everything that is under way. */
  void abandon(Function<Object, RuntimeException> failure) {
    sequencer.abandon(failure);
    messenger.failAll(failure::apply);
  }

  @Override
  public void close() {
    sequencer.close();
  }
}
