package io.muster.group.diagnostics;

import io.muster.core.OperationTimeoutException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.elastic.Membership;
import io.muster.elastic.MessageType;
import io.muster.p2p.Transfer;
import io.muster.transport.ControlSender;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * Watches the operations that wait, in all of a rank's groups, and explains them. When one has
 * waited long, it asks the missing ranks for their <em>activity</em>, which is a sentence on what
 * they are doing, and logs a warning with their replies.
 */
public final class StallMonitor {
  private static final long MAX_WARN_AFTER_NS = TimeUnit.MINUTES.toNanos(1);
  private static final long MAX_REPLY_NS = TimeUnit.SECONDS.toNanos(1);
  private static final long MIN_SCAN_INTERVAL_NS = TimeUnit.MILLISECONDS.toNanos(25);

  /**
   * Visiting the waits takes time, so what was found is used for this long for each of them. The
   * share of the time that goes into it then does not grow with their number.
   */
  private static final long REUSE_PER_WAIT_NS = TimeUnit.MICROSECONDS.toNanos(5);

  /** A group, as far as its waiting operations are concerned. */
  public interface Monitored {
    /** Returns the group's name, which is empty for the root group. */
    String name();

    Membership membership();

    /** Returns the current collective, if there is one, and all transfers that have not ended. */
    List<Wait> waits(long nowNs);

    /** Returns the ranks that an operation is waiting for, as far as this rank knows. */
    List<Integer> awaitedBy(Operation<?> operation);
  }

  /**
   * An operation that has not ended.
   *
   * @param sequence its number if it is a collective; else -1
   */
  public record Wait(Monitored group, Operation<?> operation, long sequence, long waitedNs) {
    private String name() {
      return OperationRecord.nameOf(
          FlightRecorder.abbreviate(operation.toString()), sequence, group.name());
    }

    /** Returns the part of this wait that counts against the group's timeout. */
    private Wait limited(long nowNs) {
      return operation instanceof Transfer transfer && transfer.hasOwnTimeout()
          ? new Wait(group, operation, sequence, transfer.limitedWaitNs(nowNs))
          : this;
    }

    private List<Integer> missing() {
      return group.awaitedBy(operation);
    }

    private String describe() {
      return "has waited %s for %s in %s"
          .formatted(Durations.approximate(waitedNs), Ranks.name(missing()), name());
    }
  }

  private static final Comparator<Wait> LONGEST_FIRST =
      Comparator.comparingLong(wait -> -wait.waitedNs);

  private record Reply(String activity, long receivedNs) {}

  /** Gives the groups that may have waiting operations, the root group first. */
  private final Supplier<List<? extends Monitored>> groups;

  private final ControlSender sender;
  private final FlightRecorder flightRecorder;
  private final NodeObserver observer;
  private final long timeoutNs;
  private final long warnAfterNs;

  /** How long a rank is given to reply, and how often it is asked. */
  private final long replyNs;

  /** The latest reply of each incarnation. */
  private final Map<Long, Reply> replies = new HashMap<>();

  /** When each incarnation was last asked. */
  private final Map<Long, Long> askedNs = new HashMap<>();

  /**
   * The operations that have been warned of. Blocking calls reuse theirs, so each has its start
   * time.
   */
  private Map<Operation<?>, Long> warned = Map.of();

  private long nextScanNs;

  /** The shortest time between two scans, given the number of waits at the last. */
  private long scanIntervalNs = MIN_SCAN_INTERVAL_NS;

  /** What this rank was last found doing. */
  private String activity = "";

  private long activityExpiresNs;

  /** Creates a monitor for operations that time out after {@code timeoutNs}. */
  public StallMonitor(
      Supplier<List<? extends Monitored>> groups,
      ControlSender sender,
      FlightRecorder flightRecorder,
      NodeObserver observer,
      long timeoutNs,
      long nowNs) {
    this.groups = groups;
    this.sender = sender;
    this.flightRecorder = flightRecorder;
    this.observer = observer;
    this.timeoutNs = timeoutNs;
    warnAfterNs = Math.min(timeoutNs / 2, MAX_WARN_AFTER_NS);
    replyNs = Math.min(warnAfterNs / 4, MAX_REPLY_NS);
    nextScanNs = nowNs;
    activityExpiresNs = nowNs;
  }

  /** Returns the waits in all groups, the longest first. */
  private List<Wait> waits(long nowNs) {
    List<Wait> waits = new ArrayList<>();
    groups.get().forEach(group -> waits.addAll(group.waits(nowNs)));
    waits.sort(LONGEST_FIRST);
    return waits;
  }

  /**
   * Scans the waits if one may have become long. Returns whether it has found one that is past the
   * timeout. A scan visits every transfer, which is too dear to do at each tick.
   */
  public boolean scan(long nowNs) {
    if (nowNs - nextScanNs < 0) {
      return false;
    }
    List<Wait> stalled = waits(nowNs);
    scanIntervalNs = Math.max(MIN_SCAN_INTERVAL_NS, stalled.size() * REUSE_PER_WAIT_NS);
    stalled.replaceAll(wait -> wait.limited(nowNs));
    stalled.sort(LONGEST_FIRST);
    long longestNs = stalled.isEmpty() ? 0 : stalled.getFirst().waitedNs;
    long askAfterNs = warnAfterNs - replyNs;
    nextScanNs = nowNs + Math.max(scanIntervalNs, askAfterNs - longestNs);
    stalled.removeIf(wait -> wait.waitedNs < askAfterNs);
    if (stalled.isEmpty()) {
      replies.clear();
      askedNs.clear();
    }
    stalled.forEach(wait -> askMissingRanks(wait, nowNs));
    warn(stalled, nowNs);
    return longestNs >= timeoutNs;
  }

  private void askMissingRanks(Wait wait, long nowNs) {
    for (int rank : Ranks.firstFew(wait.missing())) {
      PeerAddress member = wait.group.membership().members().get(rank);
      if (member != null
          && nowNs - askedNs.getOrDefault(member.incarnation(), nowNs - replyNs) >= replyNs) {
        askedNs.put(member.incarnation(), nowNs);
        sender.send(member.incarnation(), Encoder.of(MessageType.ACTIVITY_REQUEST));
      }
    }
  }

  /** Takes a {@link MessageType#ACTIVITY_REQUEST} message. */
  public void onRequest(long peer, long nowNs) {
    sender.send(peer, Encoder.of(MessageType.ACTIVITY_REPLY).putString(activity(nowNs)));
  }

  /** Takes a {@link MessageType#ACTIVITY_REPLY} message. */
  public void onReply(long peer, Decoder message, long nowNs) {
    replies.put(peer, new Reply(message.getString(Decoder.MAX_TEXT_BYTES), nowNs));
  }

  /** Warns once of each operation. Those that become due together share one message. */
  private void warn(List<Wait> stalled, long nowNs) {
    Map<Operation<?>, Long> due = new HashMap<>();
    List<Wait> fresh = new ArrayList<>();
    for (Wait wait : stalled) {
      Long startNs = wait.operation.startNs();
      if (wait.waitedNs >= warnAfterNs) {
        due.put(wait.operation, startNs);
        if (!startNs.equals(warned.get(wait.operation))) {
          fresh.add(wait);
        }
      }
    }
    warned = due;
    if (!fresh.isEmpty()) {
      Wait wait = fresh.getFirst();
      observer.onStall(
          "Rank %d %s%s, and gives up after %s.%s"
              .formatted(
                  rankInRootGroup(sender.self()),
                  wait.describe(),
                  fresh.size() > 1 ? " and in " + (fresh.size() - 1) + " more operations" : "",
                  Durations.format(timeoutNs),
                  activitiesOf(wait.group, wait.missing(), nowNs)));
    }
  }

  /** Returns what a transfer throws that is past its deadline. */
  public RuntimeException timeoutOf(Monitored group, Transfer transfer, long nowNs) {
    List<Integer> missing = group.awaitedBy(transfer);
    return new OperationTimeoutException(
        "The %s timed out after %s.%s Check that the other side %s with this tag, or raise MUSTER_TIMEOUT.%s"
            .formatted(
                OperationRecord.nameOf(transfer.toString(), -1, group.name()),
                Durations.format(timeoutNs),
                activitiesOf(group, missing, nowNs),
                transfer.isSend() ? "receives" : "sends",
                transfer.isSend() ? " If both sides send first, use isend." : ""),
        missing);
  }

  /** Returns a sentence about each missing rank, each after a space. */
  private String activitiesOf(Monitored group, List<Integer> missing, long nowNs) {
    StringBuilder sentences = new StringBuilder();
    for (int rank : Ranks.firstFew(missing)) {
      PeerAddress member = group.membership().members().get(rank);
      if (member == null) {
        sentences.append(" Rank ").append(rank).append(" has not joined.");
      } else if (member.incarnation() != sender.self().incarnation()) {
        Reply reply = replies.get(member.incarnation());
        boolean recent = reply != null && nowNs - reply.receivedNs <= 3 * replyNs + scanIntervalNs;
        sentences.append(" Rank ").append(rank).append(' ');
        sentences.append(reply != null && recent ? reply.activity : "does not answer").append('.');
      }
    }
    return sentences.toString();
  }

  /** Returns what this rank is doing and last did, as the end of a sentence about it. */
  public String activity(long nowNs) {
    if (nowNs - activityExpiresNs >= 0) {
      List<Wait> waits = waits(nowNs);
      activity = describe(waits, nowNs);
      activityExpiresNs = nowNs + Math.max(0, waits.size() - 1) * REUSE_PER_WAIT_NS;
    }
    return activity;
  }

  private String describe(List<Wait> waits, long nowNs) {
    OperationRecord last = flightRecorder.last();
    return (waits.isEmpty() ? "is in no operation" : waits.getFirst().describe())
        + (waits.size() > 1 ? " (one of " + waits.size() + " operations)" : "")
        + ", and "
        + (last == null ? "has ended no operation yet" : "last ended " + last.describe(nowNs));
  }

  /** Returns the longest waits, for {@code muster status}. */
  public List<RankStatus.Wait> longestWaits(long nowNs) {
    return waits(nowNs).stream()
        .limit(RankStatus.MAX_WAITS)
        .map(wait -> new RankStatus.Wait(wait.name(), wait.waitedNs, missingInRootGroup(wait)))
        .toList();
  }

  private List<Integer> missingInRootGroup(Wait wait) {
    if (wait.group.name().isEmpty()) {
      return wait.missing();
    }
    return Ranks.sorted(
        wait.missing().stream()
            .flatMap(rank -> Stream.ofNullable(wait.group.membership().members().get(rank)))
            .map(this::rankInRootGroup)
            .filter(rank -> rank >= 0)
            .toList());
  }

  private int rankInRootGroup(PeerAddress member) {
    return groups.get().getFirst().membership().rankOf(member.incarnation());
  }
}
