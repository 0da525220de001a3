package io.muster.elastic;

import io.muster.core.internal.Ranks;
import io.muster.elastic.Decision.Verdict;
import io.muster.transport.PeerAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * Works out a round's decision from the voters' reports. It is a pure function. Members without a
 * report are dropped, as are those that a voter evicts. The first undecided collective gets the
 * first verdict that applies:
 *
 * <ol>
 *   <li>{@code REVOKED}, if any voter asks for a revocation, or a member is dropped and any voter's
 *       policy is to revoke.
 *   <li>{@code RANK_FAILED}, if a member is dropped and any voter's policy is to throw.
 *   <li>{@code MISMATCH}, if the calls differ, and all voters have called or one is overdue.
 *   <li>{@code ADMITTED}, if all voters ask for an admission and nobody it needs is missing.
 *   <li>{@code TIMED_OUT}, if a call is overdue and no member is dropped.
 *   <li>{@code RERUN}.
 * </ol>
 *
 * <p>Invariant: a collective that any voter has finished is committed, since that voter's program
 * may have acted on it. The others are at most one collective behind, and either hold its result or
 * are given the retained one.
 */
final class DecisionRule {
  private final Membership membership;
  private final SortedMap<Integer, RankProgress> reports;

  /** The members of the next round. */
  private final SortedMap<Integer, PeerAddress> members;

  private final List<Integer> dropped;
  private final List<Eviction> evictions = new ArrayList<>();
  private final List<Integer> admitted = new ArrayList<>();

  /** The calls of the first undecided collective, by rank. Some voters may not have made it yet. */
  private final SortedMap<Integer, PendingCall> calls = new TreeMap<>();

  private long firstUndecided;
  private byte[] retainedResult = new byte[0];
  private @Nullable Revocation revocation;

  /** The number of slots in the next round. */
  private int size;

  private DecisionRule(Membership membership, SortedMap<Integer, RankProgress> reports) {
    assert membership.members().keySet().containsAll(reports.keySet()) : "only members vote";
    this.membership = membership;
    this.reports = new TreeMap<>(reports);
    members = new TreeMap<>(membership.members());
    members.keySet().retainAll(reports.keySet());
    dropped = new ArrayList<>(membership.ranks());
    dropped.removeAll(reports.keySet());
    size = membership.size();
  }

  static Decision decide(Membership membership, SortedMap<Integer, RankProgress> reports) {
    return new DecisionRule(membership, reports).decide();
  }

  private Decision decide() {
    LossPolicy policy = LossPolicy.CONTINUE;
    for (RankProgress report : reports.values()) {
      policy = report.policy().compareTo(policy) > 0 ? report.policy() : policy;
      if (report.firstUnfinished() > firstUndecided) {
        firstUndecided = report.firstUnfinished();
        retainedResult = report.retainedResult();
      }
      Revocation asked = report.revocation();
      if (asked != null && (revocation == null || !revocation.covers(asked))) {
        revocation = asked;
      }
    }
    evict();
    for (Map.Entry<Integer, RankProgress> entry : reports.entrySet()) {
      RankProgress report = entry.getValue();
      assert report.firstUnfinished() >= firstUndecided - 1
          : "members are at most one collective apart: " + reports;
      if (report.firstUnfinished() == firstUndecided && report.call() != null) {
        calls.put(entry.getKey(), report.call());
      }
    }
    if (policy == LossPolicy.REVOKE && !dropped.isEmpty()) {
      String message = ExceptionTexts.revokedByLoss(dropped);
      if (revocation == null) {
        revocation = new Revocation(reports.firstEntry().getValue().depth(), message);
      }
      return decision(Verdict.REVOKED, message, dropped);
    }
    if (revocation != null) {
      return decision(Verdict.REVOKED);
    }
    if (policy == LossPolicy.THROW && !dropped.isEmpty()) {
      return decision(Verdict.RANK_FAILED, ExceptionTexts.rankFailed(dropped), dropped);
    }
    return calls.isEmpty() ? decision(Verdict.RERUN) : decideCalls(calls.firstEntry().getValue());
  }

  /**
   * Drops the voters that others ask to evict. Lower ranks are heard first, and a rank that has
   * been evicted is not heard at all, so two that evict each other do not both go. The last one
   * stays.
   */
  private void evict() {
    for (int asker : membership.ranks()) {
      RankProgress report = reports.get(asker);
      for (Eviction eviction : report == null ? List.<Eviction>of() : report.evictions()) {
        if (members.size() > 1
            && evictions.size() < Eviction.MAX_PER_ROUND
            && members.remove(eviction.rank()) != null) {
          reports.remove(eviction.rank());
          dropped.add(eviction.rank());
          evictions.add(eviction);
        }
      }
    }
    dropped.sort(null);
  }

  private Decision decideCalls(PendingCall first) {
    boolean allCalled = calls.size() == reports.size();
    boolean overdue = false;
    boolean readyToAdmit = false;
    for (PendingCall call : calls.values()) {
      overdue |= call.overdue() && dropped.isEmpty(); // Waiting for a lost rank is nobody's fault.
      readyToAdmit |= call.status() == PendingCall.Status.READY_TO_ADMIT;
    }
    MismatchCheck.Mismatch mismatch = MismatchCheck.among(calls);
    if (mismatch != null) {
      // The verdict waits until all have called, so that the message can say what each did.
      String message = ExceptionTexts.mismatch(mismatch, calls, reports.keySet());
      return allCalled || overdue
          ? decision(Verdict.MISMATCH, message, List.of())
          : decision(Verdict.RERUN);
    }
    if (allCalled
        && first.admission().kind() != Admission.Kind.NOBODY
        && (readyToAdmit || overdue)) {
      return admit(first, overdue);
    }
    if (!overdue) {
      return decision(Verdict.RERUN);
    }
    List<Integer> late = allCalled ? awaited() : notCalled();
    return decision(Verdict.TIMED_OUT, ExceptionTexts.membersLate(first, late, reports), late);
  }

  /**
   * Admits the candidates that every voter knows, unless some slot must still wait for its own. An
   * overdue extension takes those who have come, though it times out.
   */
  private Decision admit(PendingCall call, boolean overdue) {
    Admission admission = call.admission();
    List<Candidate> knownToAll = new ArrayList<>(reports.firstEntry().getValue().candidates());
    reports.values().forEach(report -> knownToAll.retainAll(report.candidates()));
    SortedMap<Integer, PeerAddress> assigned = admission.assignSlots(knownToAll, members.keySet());
    List<Integer> missing = admission.missing(knownToAll, members.keySet());
    boolean extension = admission.kind() == Admission.Kind.EXTENSION;
    if (missing.isEmpty() || (overdue && extension)) {
      members.putAll(assigned);
      admitted.addAll(assigned.keySet());
      size = Math.max(extension ? admission.size() : size, members.lastKey() + 1);
    }
    if (!missing.isEmpty() && overdue) {
      return decision(Verdict.TIMED_OUT, ExceptionTexts.candidatesLate(call, missing), missing);
    }
    return decision(missing.isEmpty() ? Verdict.ADMITTED : Verdict.RERUN);
  }

  private List<Integer> notCalled() {
    return reports.keySet().stream().filter(rank -> !calls.containsKey(rank)).toList();
  }

  private List<Integer> awaited() {
    return Ranks.sorted(calls.values().stream().flatMap(call -> call.awaited().stream()).toList());
  }

  private Decision decision(Verdict verdict) {
    return decision(verdict, "", List.of());
  }

  private Decision decision(Verdict verdict, String message, List<Integer> blamed) {
    Membership next = membership.next(size, members, verdict == Verdict.REVOKED);
    return new Decision(
        next,
        firstUndecided,
        retainedResult,
        verdict,
        message,
        blamed,
        admitted,
        evictions,
        revocation);
  }
}
