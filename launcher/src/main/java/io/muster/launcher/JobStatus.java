package io.muster.launcher;

import com.google.gson.GsonBuilder;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Ranks;
import io.muster.elastic.Membership;
import io.muster.group.diagnostics.RankStatus;
import io.muster.transport.PeerAddress;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;

/**
 * The output of {@code muster status}. It combines the members' answers, and works out which ranks
 * hold the job up.
 */
final class JobStatus {
  /**
   * The shortest wait that counts as being stuck. In a healthy job ranks wait for each other all
   * the time, but more briefly.
   */
  private static final long STUCK_NS = TimeUnit.MILLISECONDS.toNanos(500);

  /** By how much of its time a rank must wait more for a slow rank than that one waits in all. */
  private static final int SLOW_PERCENT = 20;

  /** The newest membership that any rank reported. */
  private final Membership membership;

  /**
   * The answer of each member that gave one. Answers from processes that have lost their slots are
   * left out.
   */
  private final SortedMap<Integer, RankStatus> answers = new TreeMap<>();

  JobStatus(List<RankStatus> all) {
    membership =
        all.stream()
            .map(RankStatus::membership)
            .max(Comparator.comparingInt(Membership::round))
            .orElseThrow();
    for (RankStatus status : all) {
      PeerAddress sender = status.membership().address(status.rank());
      if (sender.equals(membership.members().get(status.rank()))) {
        answers.put(status.rank(), status);
      }
    }
  }

  Membership membership() {
    return membership;
  }

  Map<Integer, RankStatus> answers() {
    return answers;
  }

  private boolean isRevoked() {
    return answers.values().stream().anyMatch(RankStatus::revoked);
  }

  private List<Integer> awaitedBy(int rank) {
    RankStatus status = answers.get(rank);
    return status == null
        ? List.of()
        : Ranks.sorted(
            status.waits().stream()
                .filter(wait -> wait.waitedNs() >= STUCK_NS)
                .flatMap(wait -> wait.missing().stream())
                .toList());
  }

  private List<Integer> awaited() {
    return Ranks.sorted(
        answers.keySet().stream().flatMap(rank -> awaitedBy(rank).stream()).toList());
  }

  /** Returns the ranks that are waited for now, and themselves wait for nobody. */
  private List<Integer> stuck() {
    return awaited().stream().filter(rank -> awaitedBy(rank).isEmpty()).toList();
  }

  /** Returns the ranks that are waited for, if every one of them waits too. */
  private List<Integer> deadlocked() {
    return stuck().isEmpty() ? awaited() : List.of();
  }

  /**
   * Returns each rank that is steadily slow, with the largest share of its time that another has
   * lately spent waiting for it. A rank that only passes a wait on, or takes turns at being late,
   * waits about as much itself.
   */
  private SortedMap<Integer, Integer> slow() {
    Map<Integer, Integer> ownPercent = new HashMap<>();
    answers.forEach(
        (rank, status) ->
            ownPercent.put(
                rank,
                status.peerWaits().stream().mapToInt(RankStatus.PeerWaits::recentPercent).sum()));
    SortedMap<Integer, Integer> slow = new TreeMap<>();
    for (RankStatus status : answers.values()) {
      for (RankStatus.PeerWaits waits : status.peerWaits()) {
        Integer own = ownPercent.get(waits.rank());
        if (own != null && waits.steady() && waits.recentPercent() - own >= SLOW_PERCENT) {
          slow.merge(waits.rank(), waits.recentPercent(), Math::max);
        }
      }
    }
    return slow;
  }

  /**
   * Returns the ranks that hold the job up at this moment or, if none does, those that are steadily
   * slow.
   */
  List<Integer> stragglers() {
    return awaited().isEmpty() ? List.copyOf(slow().keySet()) : stuck();
  }

  String toText() {
    List<String> lines = new ArrayList<>();
    List<Integer> empty =
        Ranks.where(membership.size(), rank -> !membership.members().containsKey(rank));
    lines.add(
        "epoch %d: %d of %d slots filled%s%s"
            .formatted(
                membership.epoch(),
                membership.members().size(),
                membership.size(),
                empty.isEmpty() ? "" : "; empty: " + Ranks.name(empty),
                isRevoked() ? "; revoked" : ""));
    Map<Integer, Integer> slow = slow();
    membership
        .members()
        .forEach(
            (rank, address) -> {
              describe(rank, address, lines);
              if (slow.containsKey(rank)) {
                lines.add(
                    "  slow: others have lately waited for it %d%% of the time"
                        .formatted(slow.get(rank)));
              }
            });
    lines.add(
        !stragglers().isEmpty()
            ? "straggler: " + Ranks.name(stragglers())
            : deadlocked().isEmpty()
                ? "no straggler"
                : "no straggler: " + Ranks.name(deadlocked()) + " wait for each other");
    return String.join("\n", lines);
  }

  private void describe(int rank, PeerAddress address, List<String> lines) {
    RankStatus status = answers.get(rank);
    String host =
        address.ip().isAnyLocalAddress() ? "the rendezvous's host" : address.ip().getHostAddress();
    String who = "rank " + rank + " at " + host;
    if (status == null) {
      lines.add(who + " does not answer");
      return;
    }
    String transports = String.join(" and ", status.transports());
    lines.add(transports.isEmpty() ? who : who + ", over " + transports);
    for (RankStatus.Wait wait : status.waits()) {
      String waited = Durations.approximate(wait.waitedNs());
      String missing = Ranks.name(wait.missing());
      lines.add("  now:  %s, waiting %s for %s".formatted(wait.operation(), waited, missing));
    }
    if (status.waits().isEmpty()) {
      lines.add("  now:  in no operation");
    }
    if (!status.history().isEmpty()) {
      lines.add("  last: " + status.history().getLast());
    }
    if (!status.events().isEmpty()) {
      lines.add("  protocol: " + status.events().getLast());
    }
  }

  String toJson() {
    Map<String, Object> job = new LinkedHashMap<>();
    job.put("epoch", membership.epoch());
    job.put("size", membership.size());
    job.put("members", membership.ranks());
    job.put("revoked", isRevoked());
    job.put("stragglers", stragglers());
    job.put("slow", slow().keySet());
    job.put("deadlocked", deadlocked());
    job.put("ranks", membership.ranks().stream().map(this::toMap).toList());
    return new GsonBuilder().setPrettyPrinting().disableHtmlEscaping().create().toJson(job);
  }

  private Map<String, Object> toMap(int rank) {
    RankStatus status = answers.get(rank);
    Map<String, Object> fields = new LinkedHashMap<>();
    fields.put("rank", rank);
    fields.put("address", membership.address(rank).ip().getHostAddress());
    fields.put("answers", status != null);
    if (status != null) {
      fields.put("transports", status.transports());
      fields.put("current", status.waits().stream().map(JobStatus::toMap).toList());
      Map<Integer, Long> waitedMs = new TreeMap<>();
      status
          .peerWaits()
          .forEach(
              waits -> waitedMs.put(waits.rank(), TimeUnit.NANOSECONDS.toMillis(waits.totalNs())));
      fields.put("waitedForMs", waitedMs);
      fields.put("history", status.history());
      fields.put("events", status.events());
    }
    return fields;
  }

  private static Map<String, Object> toMap(RankStatus.Wait wait) {
    long waitedMs = TimeUnit.NANOSECONDS.toMillis(wait.waitedNs());
    return new TreeMap<>(
        Map.of("operation", wait.operation(), "waitedMs", waitedMs, "missing", wait.missing()));
  }
}
