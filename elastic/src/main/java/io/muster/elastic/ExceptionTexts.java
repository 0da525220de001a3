package io.muster.elastic;

import io.muster.core.internal.Ranks;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.StringJoiner;

/**
 * The text of the exception for each verdict. The proposer writes it into the {@link Decision},
 * because only the proposer has all the reports, and every member must throw the same message.
 */
final class ExceptionTexts {
  private ExceptionTexts() {}

  static String rankFailed(List<Integer> dropped) {
    return "The group has lost "
        + Ranks.name(dropped)
        + ". The input is unchanged, and the next collective runs over the survivors.";
  }

  static String revokedByLoss(List<Integer> dropped) {
    return "The group has lost "
        + Ranks.name(dropped)
        + ", and its failure policy has revoked it. The input is unchanged. Call resume() on all"
        + " survivors to go on.";
  }

  /** Says how the calls differ. Those of the voters who have made no call yet are named too. */
  static String mismatch(
      MismatchCheck.Mismatch mismatch, Map<Integer, PendingCall> calls, Set<Integer> voters) {
    if (mismatch instanceof MismatchCheck.UnequalCounts counts) {
      return "The ranks disagree: in allToAll, rank %d sends %d elements to rank %d, which expects %d. Exchange the counts first, by an allToAll of one number for each rank."
          .formatted(counts.sender(), counts.sent(), counts.receiver(), counts.expected());
    }
    Map<String, List<Integer>> callers = new LinkedHashMap<>();
    for (int rank : voters) {
      PendingCall call = calls.get(rank);
      String text = call == null ? "nothing yet" : call.description().text();
      callers.computeIfAbsent(text, _ -> new ArrayList<>()).add(rank);
    }
    StringJoiner who = new StringJoiner("; ", "The ranks disagree: ", ". ");
    callers.forEach((text, ranks) -> who.add(Ranks.name(ranks) + " called " + text));
    return who + "Every rank must make the same collective calls in the same order.";
  }

  /** Names the members that a collective has waited for, and what the first few are doing. */
  static String membersLate(
      PendingCall call, List<Integer> late, Map<Integer, RankProgress> reports) {
    StringBuilder message = new StringBuilder(timedOut(call, late));
    for (int rank : Ranks.firstFew(late)) {
      RankProgress report = reports.get(rank);
      if (report != null) {
        message.append("Rank ").append(rank).append(' ').append(report.activity()).append(". ");
      }
    }
    return message + "Check that every rank makes this call, or raise MUSTER_TIMEOUT.";
  }

  /** Names the slots for which an admission has found no candidate. */
  static String candidatesLate(PendingCall call, List<Integer> slots) {
    return timedOut(call, slots)
        + "Check that those processes were started, or raise MUSTER_TIMEOUT.";
  }

  private static String timedOut(PendingCall call, List<Integer> ranks) {
    return call.description().text() + " timed out waiting for " + Ranks.name(ranks) + ". ";
  }
}
