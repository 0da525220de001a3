package io.muster.elastic;

import static java.util.Objects.requireNonNull;

import io.muster.core.CollectiveMismatchException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.RankFailedException;
import io.muster.core.internal.Ranks;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The reports on one collective. Ranks that have the same reports reach the same verdict. */
final class Inquiry {
  final Map<Integer, Report> reports = new TreeMap<>();

  /** Whether ranks that have not called yet must answer too. */
  boolean urgent;

  long urgentSinceNs;

  /**
   * Returns the verdict, or null while a report that could change it is due.
   *
   * @param fates of the ranks that have gone
   * @param impatient whether to stop waiting for silent ranks
   */
  @Nullable Verdict verdict(int size, Map<Integer, String> fates, boolean impatient) {
    for (Report report : reports.values()) {
      if (report.standing() == Report.Standing.FINISHED) {
        return new Verdict.Stands(report.result());
      }
    }
    List<Integer> unheard = Ranks.where(size, rank -> !reports.containsKey(rank));
    List<Integer> gone = unheard.stream().filter(fates::containsKey).toList();
    if (gone.size() < unheard.size() && !impatient) {
      return null;
    }
    if (!gone.isEmpty()) {
      String who =
          gone.stream()
              .map(rank -> "rank " + rank + " " + fates.get(rank))
              .collect(Collectors.joining(", and "));
      return new Verdict.Fails(
          new RankFailedException("The collective failed: " + who + ".", gone));
    }
    return new Verdict.Fails(isMismatch() ? mismatch() : timeout(size));
  }

  private boolean isMismatch() {
    return ranks(Report.Standing.UNABLE).findAny().isPresent()
        || ranks(Report.Standing.CALLED)
                .map(rank -> requireNonNull(reports.get(rank)).fingerprint())
                .distinct()
                .count()
            > 1;
  }

  private RuntimeException mismatch() {
    Map<String, List<Integer>> callers = new LinkedHashMap<>();
    reports.forEach(
        (rank, report) ->
            callers
                .computeIfAbsent(
                    report.call().isEmpty() ? "nothing yet" : report.call(), _ -> new ArrayList<>())
                .add(rank));
    StringJoiner calls = new StringJoiner("; ");
    callers.forEach((call, ranks) -> calls.add(Ranks.name(ranks) + " called " + call));
    return new CollectiveMismatchException(
        "The ranks disagree: "
            + calls
            + ". Every rank must make the same collective calls in the same order.");
  }

  private RuntimeException timeout(int size) {
    List<Integer> called = ranks(Report.Standing.CALLED).toList();
    List<Integer> missing = Ranks.where(size, rank -> !called.contains(rank));
    if (missing.isEmpty()) {
      missing = reports.values().stream().map(Report::awaited).distinct().toList();
    }
    String call =
        called.isEmpty() ? "The collective" : requireNonNull(reports.get(called.getFirst())).call();
    return new OperationTimeoutException(
        call
            + " timed out waiting for "
            + Ranks.name(missing)
            + ". Check that every rank makes this call, or raise MUSTER_TIMEOUT.",
        missing);
  }

  private Stream<Integer> ranks(Report.Standing standing) {
    return reports.entrySet().stream()
        .filter(entry -> entry.getValue().standing() == standing)
        .map(Map.Entry::getKey);
  }
}
