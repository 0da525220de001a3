package io.muster.elastic;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Ranks;
import io.muster.transport.PeerAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/** Works out a round's decision from the reports of the members that stay. */
final class DecisionRule {
  private static final int MAX_MESSAGE_CHARS = 8000;

  private final Membership membership;
  private final SortedMap<Integer, RankProgress> reports;
  private final SortedMap<Integer, PeerAddress> members = new TreeMap<>();
  private final List<Integer> dropped = new ArrayList<>();
  private final List<Integer> admitted = new ArrayList<>();

  /** The calls of the collective at the cut. */
  private final SortedMap<Integer, PendingCall> calls = new TreeMap<>();

  private long firstUndecided;
  private byte[] retainedResult = new byte[0];
  private @Nullable Revocation revocation;
  private int size;

  private DecisionRule(Membership membership, SortedMap<Integer, RankProgress> reports) {
    this.membership = membership;
    this.reports = reports;
    size = membership.size();
  }

  static Decision decide(Membership membership, SortedMap<Integer, RankProgress> reports) {
    return new DecisionRule(membership, reports).decide();
  }

  private Decision decide() {
    for (int rank : membership.ranks()) {
      if (reports.containsKey(rank)) {
        members.put(rank, membership.address(rank));
      } else {
        dropped.add(rank);
      }
    }
    // A member that has finished a collective may have acted on it, so that one stands. The others
    // are at most one behind, and hold its result or can be given it.
    boolean anyThrows = false;
    for (RankProgress report : reports.values()) {
      anyThrows |= report.throwsOnFailure();
      if (report.firstUnfinished() > firstUndecided) {
        firstUndecided = report.firstUnfinished();
        retainedResult = report.retainedResult();
      }
      Revocation asked = report.revocation();
      if (asked != null && (revocation == null || !revocation.covers(asked))) {
        revocation = asked;
      }
    }
    for (Map.Entry<Integer, RankProgress> entry : reports.entrySet()) {
      PendingCall call = entry.getValue().call();
      if (entry.getValue().firstUnfinished() == firstUndecided && call != null) {
        calls.put(entry.getKey(), call);
      }
    }
    if (revocation != null) {
      return decision(Decision.Verdict.REVOKED, "", List.of());
    }
    if (anyThrows && !dropped.isEmpty()) {
      return decision(
          Decision.Verdict.RANK_FAILED,
          "The group has lost "
              + Ranks.name(dropped)
              + ". The input is unchanged, and the next collective runs over the survivors.",
          dropped);
    }
    return calls.isEmpty() ? rerun() : decideCalls(requireNonNull(calls.get(calls.firstKey())));
  }

  private Decision decideCalls(PendingCall first) {
    boolean all = calls.size() == reports.size();

    boolean overdue = false;
    boolean readyToAdmit = false;
    for (PendingCall call : calls.values()) {

      overdue |= call.overdue() && dropped.isEmpty(); // Waiting for a lost rank is nobody's fault.
      readyToAdmit |= call.readyToAdmit();
    }
    String mismatch = MismatchCheck.among(calls, reports.keySet());
    if (mismatch != null) {
      // Not before all have called, so that the message can say what each did.
      return all || overdue ? decision(Decision.Verdict.MISMATCH, mismatch, List.of()) : rerun();
    }
    Admission admission = first.admission();
    if (all && admission.kind() != Admission.Kind.NOBODY && (readyToAdmit || overdue)) {
      return admit(first, overdue);
    }
    return overdue ? timeOut(first, all ? awaited() : absent()) : rerun();
  }

  private Decision admit(PendingCall call, boolean overdue) {
    Admission admission = call.admission();
    List<Candidate> knownToAll =
        new ArrayList<>(requireNonNull(reports.get(reports.firstKey())).candidates());
    reports.values().forEach(report -> knownToAll.retainAll(report.candidates()));
    SortedMap<Integer, PeerAddress> assigned = admission.assignSlots(knownToAll, members.keySet());
    List<Integer> missing = admission.missing(knownToAll, members.keySet());
    boolean extension = admission.kind() == Admission.Kind.EXTENSION;
    if (missing.isEmpty() || (overdue && extension)) {
      members.putAll(assigned);
      admitted.addAll(assigned.keySet());
      size = Math.max(extension ? admission.size() : size, members.lastKey() + 1);
    }
    if (missing.isEmpty()) {
      return decision(Decision.Verdict.ADMITTED, "", List.of());
    }
    return overdue ? timeOut(call, missing) : rerun();
  }

  private List<Integer> absent() {
    return reports.keySet().stream().filter(rank -> !calls.containsKey(rank)).toList();
  }

  private List<Integer> awaited() {
    return Ranks.sorted(calls.values().stream().flatMap(call -> call.awaited().stream()).toList());
  }

  private Decision timeOut(PendingCall call, List<Integer> missing) {
    String fix =
        calls.size() == reports.size() && call.admission().kind() != Admission.Kind.NOBODY
            ? "Check that those processes were started"
            : "Check that every rank makes this call";
    StringBuilder message = new StringBuilder(call.description().text());
    message.append(" timed out waiting for ").append(Ranks.name(missing)).append(". ");
    for (int rank : Ranks.firstFew(missing)) {
      RankProgress report = reports.get(rank);
      if (report != null) {
        message.append("Rank ").append(rank).append(' ').append(report.activity()).append(". ");
      }
    }
    return decision(
        Decision.Verdict.TIMED_OUT, message + fix + ", or raise MUSTER_TIMEOUT.", missing);
  }

  private Decision rerun() {
    return decision(Decision.Verdict.RERUN, "", List.of());
  }

  private Decision decision(Decision.Verdict verdict, String message, List<Integer> blamed) {
    boolean changed = !dropped.isEmpty() || !admitted.isEmpty() || size != membership.size();
    int round = membership.round() + 1;
    Membership next =
        new Membership(
            round,
            membership.epoch() + (changed ? 1 : 0),
            revocation != null ? round : membership.generation(),
            size,
            members);
    return new Decision(
        next,
        firstUndecided,
        retainedResult,
        verdict,
        message.substring(0, Math.min(message.length(), MAX_MESSAGE_CHARS)),
        blamed,
        admitted,
        revocation);
  }
}
