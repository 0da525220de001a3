package io.muster.group.node;

import io.muster.core.OperationTimeoutException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.elastic.MessageType;
import io.muster.p2p.Transfer;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/**
 * Watches the operations that wait, in all of a rank's groups. It says what the rank is doing to
 * whoever asks, warns of what has waited long, and times transfers out.
 */
final class StallMonitor {
  private static final long MAX_PATIENCE_NS = TimeUnit.MINUTES.toNanos(1);
  private static final long MAX_ANSWER_NS = TimeUnit.SECONDS.toNanos(1);

  private record Wait(Group group, Operation<?> operation, long waitedNs) {
    String words() {
      boolean numbered = operation instanceof CollectiveOp;
      return FlightRecorder.words(
          FlightRecorder.abbreviate(operation.toString()),
          numbered ? group.sequencer.sequence() : -1,
          group.name);
    }

    List<Integer> missing() {
      return group.awaitedBy(operation);
    }
  }

  private record Answer(String doing, long cameNs) {}

  private final RootGroup root;
  private final NodeContext context;

  /** An operation that has waited this long is warned of. */
  private final long patienceNs;

  /** How long a rank gets to answer, and how often it is asked. */
  private final long answerNs;

  private final Map<Long, Answer> answers = new HashMap<>();
  private final Map<Long, Long> askedNs = new HashMap<>();

  /** Holds start times too, because the operation of blocking collectives is reused. */
  private Map<Operation<?>, Long> warned = Map.of();

  private long lookNs;

  StallMonitor(RootGroup root) {
    this.root = root;
    context = root.context;
    patienceNs = Math.min(context.settings().timeoutNs() / 2, MAX_PATIENCE_NS);
    answerNs = Math.min(patienceNs / 4, MAX_ANSWER_NS);
    lookNs = context.clock().getAsLong();
  }

  private List<Group> groups() {
    List<Group> groups = new ArrayList<>(root.subgroups.all());
    groups.addFirst(root);
    return groups;
  }

  /** Returns the current collectives and all transfers, the longest wait first. */
  private List<Wait> waits(long nowNs) {
    List<Wait> waits = new ArrayList<>();
    for (Group group : groups()) {
      CollectiveOp collective = group.sequencer.current();
      if (collective != null) {
        waits.add(new Wait(group, collective, group.sequencer.waitedNs(nowNs)));
      }
      for (Transfer transfer : group.lanes.p2pEngine().pending()) {
        waits.add(new Wait(group, transfer, nowNs - transfer.startNs()));
      }
    }
    waits.sort(Comparator.comparingLong(wait -> -wait.waitedNs));
    return waits;
  }

  void tick(long nowNs) {
    if (nowNs - lookNs < 0) {
      return;
    }
    List<Wait> stalled = waits(nowNs);
    // Nothing is due before the longest wait so far has become a long one.
    long longestNs = stalled.isEmpty() ? 0 : stalled.getFirst().waitedNs;
    lookNs = nowNs + Math.max(Node.TICK_NS, patienceNs - answerNs - longestNs);
    stalled.removeIf(wait -> wait.waitedNs < patienceNs - answerNs);
    if (stalled.isEmpty()) {
      answers.clear();
      askedNs.clear();
      warned = Map.of();
      return;
    }
    stalled.forEach(wait -> ask(wait, nowNs));
    warn(stalled, nowNs);
    // As at a collective's deadline. Else a rank that only sends would never learn to rejoin.
    if (stalled.getFirst().waitedNs >= context.settings().timeoutNs()
        && !root.agreement.seesMajority()) {
      root.evict(Group.NO_MAJORITY);
      return;
    }
    for (Group group : groups()) {
      group
          .lanes
          .p2pEngine()
          .expire(
              nowNs - context.settings().timeoutNs(), transfer -> timeOut(group, transfer, nowNs));
    }
  }

  private void ask(Wait wait, long nowNs) {
    for (int rank : Ranks.firstFew(wait.missing())) {
      PeerAddress member = wait.group.membership().members().get(rank);
      if (member != null
          && nowNs - askedNs.getOrDefault(member.incarnation(), nowNs - answerNs) >= answerNs) {
        askedNs.put(member.incarnation(), nowNs);
        root.post.send(member.incarnation(), Encoder.of(MessageType.ACTIVITY_REQUEST));
      }
    }
  }

  void onMessage(long peer, MessageType type, Decoder message, long nowNs) {
    if (type == MessageType.ACTIVITY_REQUEST) {
      root.post.send(peer, Encoder.of(MessageType.ACTIVITY_REPLY).putString(doing()));
    } else {
      answers.put(peer, new Answer(message.getString(Decoder.MAX_TEXT_BYTES), nowNs));
    }
  }

  /** Warns once of each operation, and of those that become due together in one message. */
  private void warn(List<Wait> stalled, long nowNs) {
    Map<Operation<?>, Long> due = new HashMap<>();
    List<Wait> fresh = new ArrayList<>();
    for (Wait wait : stalled) {
      Long startNs = wait.operation.startNs();
      if (wait.waitedNs >= patienceNs) {
        due.put(wait.operation, startNs);
        if (!startNs.equals(warned.get(wait.operation))) {
          fresh.add(wait);
        }
      }
    }
    warned = due;
    if (!fresh.isEmpty()) {
      Wait wait = fresh.getFirst();
      context
          .observer()
          .onStall(
              "Rank %d has waited %s for %s in %s%s, and gives up after %s.%s"
                  .formatted(
                      root.rank,
                      Durations.approximate(wait.waitedNs),
                      Ranks.name(wait.missing()),
                      wait.words(),
                      fresh.size() > 1 ? " and in " + (fresh.size() - 1) + " more operations" : "",
                      Durations.format(context.settings().timeoutNs()),
                      whereAre(wait.group, wait.missing(), nowNs)));
    }
  }

  private RuntimeException timeOut(Group group, Transfer transfer, long nowNs) {
    List<Integer> missing = group.awaitedBy(transfer);
    return new OperationTimeoutException(
        "The %s timed out after %s.%s Check that the other side %s with this tag, or raise MUSTER_TIMEOUT."
            .formatted(
                FlightRecorder.words(transfer.toString(), -1, group.name),
                Durations.format(context.settings().timeoutNs()),
                whereAre(group, missing, nowNs),
                transfer.isSend() ? "receives" : "sends"),
        missing);
  }

  /** Returns a sentence about each rank, each after a space. */
  private String whereAre(Group group, List<Integer> missing, long nowNs) {
    StringBuilder sentences = new StringBuilder();
    for (int rank : Ranks.firstFew(missing)) {
      PeerAddress member = group.membership().members().get(rank);
      if (member == null) {
        sentences.append(" Rank ").append(rank).append(" has not joined.");
      } else if (!context.isSelf(member)) {
        Answer answer = answers.get(member.incarnation());
        boolean recent = answer != null && nowNs - answer.cameNs <= 3 * answerNs + Node.TICK_NS;
        sentences.append(" Rank ").append(rank).append(' ');
        sentences.append(answer != null && recent ? answer.doing : "does not answer").append('.');
      }
    }
    return sentences.toString();
  }

  /** Returns what this rank is doing or last did, as the end of a sentence about it. */
  String doing() {
    long nowNs = context.clock().getAsLong();
    List<Wait> waits = waits(nowNs);
    FlightRecorder.Entry last = context.flightRecorder().last();
    String past =
        last == null ? "has ended no operation yet" : "last ended " + last.describe(nowNs);
    if (waits.isEmpty()) {
      return "is in no operation, and " + past;
    }
    Wait wait = waits.getFirst();
    return "has waited %s for %s in %s%s, and %s"
        .formatted(
            Durations.approximate(wait.waitedNs),
            Ranks.name(wait.missing()),
            wait.words(),
            waits.size() > 1 ? " (one of " + waits.size() + " operations)" : "",
            past);
  }

  RankStatus status() {
    long nowNs = context.clock().getAsLong();
    List<RankStatus.Wait> waits = new ArrayList<>();
    for (Wait wait : waits(nowNs)) {
      if (waits.size() < RankStatus.MAX_WAITS) {
        waits.add(new RankStatus.Wait(wait.words(), wait.waitedNs, inRootGroup(wait)));
      }
    }
    return new RankStatus(
        root.rank,
        root.membership(),
        root.revocations.isRevoked(),
        context.links().transports(),
        waits,
        context.flightRecorder().describe(nowNs));
  }

  /** Returns the missing ranks by their numbers in the root group. */
  private List<Integer> inRootGroup(Wait wait) {
    if (wait.group == root) {
      return wait.missing();
    }
    return Ranks.sorted(
        wait.missing().stream()
            .flatMap(rank -> Stream.ofNullable(wait.group.membership().members().get(rank)))
            .map(member -> root.membership().rankOf(member.incarnation()))
            .filter(rank -> rank >= 0)
            .toList());
  }
}
