package io.muster.elastic;

import io.muster.core.internal.Ranks;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.StringJoiner;
import org.jspecify.annotations.Nullable;

/** Finds out whether the ranks' calls are one collective, and says how they are not. */
final class MismatchCheck {
  private MismatchCheck() {}

  /** Returns a message for those who have called and those who have not, or null if all agree. */
  static @Nullable String among(SortedMap<Integer, PendingCall> calls, Set<Integer> ranks) {
    long fingerprint = calls.firstEntry().getValue().description().fingerprint();
    for (PendingCall call : calls.values()) {
      if (call.unable() || call.description().fingerprint() != fingerprint) {
        return whoCalledWhat(calls, ranks);
      }
    }
    return unequalCounts(calls);
  }

  private static String whoCalledWhat(SortedMap<Integer, PendingCall> calls, Set<Integer> ranks) {
    Map<String, List<Integer>> callers = new LinkedHashMap<>();
    for (int rank : ranks) {
      PendingCall call = calls.get(rank);
      callers
          .computeIfAbsent(
              call == null ? "nothing yet" : call.description().text(), _ -> new ArrayList<>())
          .add(rank);
    }
    StringJoiner who = new StringJoiner("; ");
    callers.forEach((text, some) -> who.add(Ranks.name(some) + " called " + text));
    return "The ranks disagree: "
        + who
        + ". Every rank must make the same collective calls in the same order.";
  }

  private static @Nullable String unequalCounts(SortedMap<Integer, PendingCall> calls) {
    for (Map.Entry<Integer, PendingCall> sender : calls.entrySet()) {
      List<Long> sends = sender.getValue().description().sends();
      for (Map.Entry<Integer, PendingCall> receiver : calls.headMap(sends.size()).entrySet()) {
        List<Long> receives = receiver.getValue().description().receives();
        int from = sender.getKey();
        int to = receiver.getKey();
        if (from < receives.size() && !sends.get(to).equals(receives.get(from))) {
          return "The ranks disagree: in allToAll, rank %d sends %d elements to rank %d, which expects %d. Exchange the counts first, by an allToAll of one number for each rank."
              .formatted(from, sends.get(to), to, receives.get(from));
        }
      }
    }
    return null;
  }
}
