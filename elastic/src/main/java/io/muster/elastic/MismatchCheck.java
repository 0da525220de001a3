package io.muster.elastic;

import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import org.jspecify.annotations.Nullable;

/**
 * Checks that the ranks' calls are one collective. A proposer runs it on the reports, once a {@link
 * MismatchDetector} or anything else has asked for a decision.
 */
final class MismatchCheck {
  /** How the calls fail to match. */
  sealed interface Mismatch {}

  /** The signatures differ, or some rank is unable to take part. */
  record DifferentCalls() implements Mismatch {}

  /** In an all-to-all, one rank sends another more or fewer elements than that one expects. */
  record UnequalCounts(int sender, long sent, int receiver, long expected) implements Mismatch {}

  private MismatchCheck() {}

  /** Returns the first mismatch among one or more calls, or null if they all agree. */
  static @Nullable Mismatch among(SortedMap<Integer, PendingCall> calls) {
    long fingerprint = calls.firstEntry().getValue().description().fingerprint();
    for (PendingCall call : calls.values()) {
      if (call.status() == PendingCall.Status.UNABLE
          || call.description().fingerprint() != fingerprint) {
        return new DifferentCalls();
      }
    }
    for (Map.Entry<Integer, PendingCall> sender : calls.entrySet()) {
      int from = sender.getKey();
      List<Long> sends = sender.getValue().description().sends();
      for (Map.Entry<Integer, PendingCall> receiver : calls.headMap(sends.size()).entrySet()) {
        int to = receiver.getKey();
        List<Long> receives = receiver.getValue().description().receives();
        if (from < receives.size() && !sends.get(to).equals(receives.get(from))) {
          return new UnequalCounts(from, sends.get(to), to, receives.get(from));
        }
      }
    }
    return null;
  }
}
