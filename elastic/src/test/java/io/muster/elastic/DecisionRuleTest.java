package io.muster.elastic;

import static io.muster.elastic.Samples.address;
import static io.muster.elastic.Samples.joiner;
import static io.muster.elastic.Samples.membership;
import static io.muster.elastic.Samples.newcomer;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.CollectiveMismatchException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.RankFailedException;
import io.muster.elastic.Decision.Verdict;
import io.muster.elastic.PendingCall.Status;
import java.util.ArrayList;
import java.util.List;
import java.util.SortedMap;
import java.util.TreeMap;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * A member's report is written as words. The first is its first unfinished collective, or "lost" if
 * there is no report. A word that ends in "()" is its call. The others are explained in {@link
 * #report}.
 */
class DecisionRuleTest {
  private static final Candidate JOINER = joiner(7, Candidate.ANY_RANK);

  private static RankProgress report(String text) {
    List<String> words = List.of(text.split(" ", -1));
    long firstUnfinished = Long.parseLong(words.getFirst());
    String called = words.size() > 1 && words.get(1).endsWith("()") ? words.get(1) : "";
    Admission admission =
        switch (called) {
          case "admitWaiting()" -> Admission.WAITING;
          case "recover2()" -> new Admission(Admission.Kind.LISTED, List.of(2));
          case "extendTo3()" -> new Admission(Admission.Kind.EXTENSION, List.of(2));
          case "extendTo4()" -> new Admission(Admission.Kind.EXTENSION, List.of(2, 3));
          default -> Admission.NOBODY;
        };
    Status status = Status.IN_PROGRESS;
    List<Candidate> candidates = new ArrayList<>();
    Revocation revocation = null;
    for (String word : words) {
      switch (word) {
        case "unable" -> status = Status.UNABLE;
        case "ready" -> status = Status.READY_TO_ADMIT;
        case "+joiner" -> candidates.add(JOINER);
        case "+third" -> candidates.add(newcomer(8, 2, 3));
        case "+newcomer" -> candidates.add(newcomer(8, 2, 4));
        case "revokes" -> revocation = new Revocation(1, text);
        case "revokesRoot" -> revocation = new Revocation(0, text);
        default -> {}
      }
    }
    PendingCall call =
        new PendingCall(
            new CallDescription(called.hashCode(), called, List.of(), List.of()),
            status,
            words.contains("overdue"),
            admission,
            words.contains("awaits1") ? List.of(1) : List.of());

    return new RankProgress(
        firstUnfinished,
        called.isEmpty() ? null : call,
        new byte[] {(byte) (firstUnfinished - 1)}, // The result names its collective.
        words.contains("strict")
            ? LossPolicy.REVOKE
            : words.contains("throws") ? LossPolicy.THROW : LossPolicy.CONTINUE,
        1,
        candidates,
        revocation,
        words.stream()
            .filter(word -> word.startsWith("evicts"))
            .map(word -> new Eviction(Integer.parseInt(word.substring(6)), text))
            .toList(),
        "is busy");
  }

  private static Decision decide(String... members) {
    SortedMap<Integer, RankProgress> reports = new TreeMap<>();
    for (int rank = 0; rank < members.length; rank++) {
      if (!members[rank].equals("lost")) {
        reports.put(rank, report(members[rank]));
      }
    }
    return DecisionRule.decide(membership(members.length), reports);
  }

  @ParameterizedTest(name = "{0}")
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          # case                                     | rank 0                | rank 1         | rank 2  | verdict     | at | next runs | members   | blamed
          a false alarm changes nothing              | 5 sum()               | 5 sum()        | 5       | RERUN       | 5  | 5         | [0, 1, 2] | []
          survivors run the collective again         | 5 sum()               | lost           | 5 sum() | RERUN       | 5  | 5         | [0, 2]    | []
          what one rank has finished is committed    | 5 sum()               | lost           | 6       | RERUN       | 6  | 6         | [0, 2]    | []
          one policy of throwing fails it for all    | 5 sum()               | 5 throws       | lost    | RANK_FAILED | 5  | 6         | [0, 1]    | [2]
          but only if a rank is lost                 | 5 sum() throws        | 5 sum()        | 5       | RERUN       | 5  | 5         | [0, 1, 2] | []
          different calls are a mismatch             | 5 sum()               | 5 max()        | 5 sum() | MISMATCH    | 5  | 6         | [0, 1, 2] | []
          so is a call that one rank cannot make     | 5 sum()               | 5 sum() unable | 5 sum() | MISMATCH    | 5  | 6         | [0, 1, 2] | []
          a mismatch waits for the last call         | 5 sum()               | 5 max()        | 5       | RERUN       | 5  | 5         | [0, 1, 2] | []
          but not beyond a timeout                   | 5 sum() overdue       | 5 max()        | 5       | MISMATCH    | 5  | 6         | [0, 1, 2] | []
          calls of two collectives are not compared  | 6 sum()               | 5 max()        | 6 sum() | RERUN       | 6  | 6         | [0, 1, 2] | []
          a timeout blames who has not called        | 5 sum() overdue awaits1 | 5 sum()      | 5       | TIMED_OUT   | 5  | 6         | [0, 1, 2] | [2]
          or else who is awaited                     | 5 sum() overdue awaits1 | 5 sum()      | 5 sum() | TIMED_OUT   | 5  | 6         | [0, 1, 2] | [1]
          waiting for a lost rank is no timeout      | 5 sum() overdue       | 5 sum()        | lost    | RERUN       | 5  | 5         | [0, 1]    | []
          a committed collective cannot time out     | 5 sum() overdue       | 6              | 6       | RERUN       | 6  | 6         | [0, 1, 2] | []
          a lost rank comes before a mismatch        | 5 sum() throws        | 5 max()        | lost    | RANK_FAILED | 5  | 6         | [0, 1]    | [2]
          a revocation comes before everything       | 5 sum() throws        | 5 max() revokes | lost   | REVOKED     | 5  | 5         | [0, 1]    | []
          """)
  void verdicts(
      String name,
      String rank0,
      String rank1,
      String rank2,
      Verdict verdict,
      long firstUndecided,
      long firstOfRound,
      String members,
      String blamed) {
    Decision decision = decide(rank0, rank1, rank2);
    assertThat(decision.verdict()).isEqualTo(verdict);
    assertThat(decision.firstUndecided()).isEqualTo(firstUndecided);
    assertThat(decision.retainedResult()).containsExactly((byte) (firstUndecided - 1));
    assertThat(decision.firstOfRound()).isEqualTo(firstOfRound);
    assertThat(decision.blamed()).hasToString(blamed);
    Membership next = decision.membership();
    assertThat(next.ranks()).hasToString(members);
    assertThat(next.round()).isEqualTo(1);
    assertThat(next.epoch()).isEqualTo(next.ranks().size() == 3 ? 0 : 1);
    assertThat(next.generation()).isEqualTo(verdict == Verdict.REVOKED ? 1 : 0);
    assertThat(next.size()).isEqualTo(3);
  }

  /** The group has two slots, both filled. */
  @ParameterizedTest(name = "{0}")
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          # case                                    | rank 0                          | rank 1                   | verdict   | admitted | size | blamed
          a joiner that all know is admitted        | 5 admitWaiting() ready +joiner  | 5 admitWaiting() +joiner | ADMITTED  | [2]      | 3    | []
          one that some do not know must wait       | 5 admitWaiting() ready +joiner  | 5 admitWaiting()         | ADMITTED  | []       | 2    | []
          nobody is admitted before all have called | 5 admitWaiting() ready +joiner  | 5 +joiner                | RERUN     | []       | 2    | []
          nor before a call is ready                | 5 admitWaiting() +joiner        | 5 admitWaiting() +joiner | RERUN     | []       | 2    | []
          a listed slot is waited for               | 5 recover2() ready +joiner      | 5 recover2()             | RERUN     | []       | 2    | []
          until the timeout                         | 5 recover2() overdue +joiner    | 5 recover2()             | TIMED_OUT | []       | 2    | [2]
          an extension admits its newcomers         | 5 extendTo3() ready +third      | 5 extendTo3() +third     | ADMITTED  | [2]      | 3    | []
          it waits for all of them                  | 5 extendTo4() ready +newcomer   | 5 extendTo4() +newcomer  | RERUN     | []       | 2    | []
          when overdue it takes those who came      | 5 extendTo4() overdue +newcomer | 5 extendTo4() +newcomer  | TIMED_OUT | [2]      | 4    | [3]
          it grows the group even if none came      | 5 extendTo4() overdue           | 5 extendTo4()            | TIMED_OUT | []       | 4    | [2, 3]
          """)
  void admissions(
      String name,
      String rank0,
      String rank1,
      Verdict verdict,
      String admitted,
      int size,
      String blamed) {
    Decision decision = decide(rank0, rank1);
    assertThat(decision.verdict()).isEqualTo(verdict);
    assertThat(decision.admitted()).hasToString(admitted);
    assertThat(decision.blamed()).hasToString(blamed);
    assertThat(decision.membership().size()).isEqualTo(size);
    assertThat(decision.membership().ranks()).hasSize(2 + decision.admitted().size());
    assertThat(decision.membership().epoch()).isEqualTo(size == 2 ? 0 : 1);
  }

  @Test
  void aJoinerMayTakeTheSlotThatTheSameDecisionEmpties() {
    Membership next = decide("lost", "5 admitWaiting() ready +joiner").membership();
    assertThat(next.members().values()).containsExactly(JOINER.address(), address(1));
    assertThat(next.epoch()).isEqualTo(1);
  }

  @Test
  void theWidestRevocationWinsAndOfEqualOnesTheLowestRanks() {
    assertThat(decide("5 revokes", "5 revokesRoot first", "5 revokesRoot second").revocation())
        .isEqualTo(new Revocation(0, "5 revokesRoot first"));
  }

  @Test
  void eachFailureSaysWhatHappenedAndWhatToDo() {
    assertThat(decide("5 throws", "lost").failure(""))
        .isInstanceOf(RankFailedException.class)
        .hasMessage(
            "The group has lost rank 1. The input is unchanged, and the next collective runs over"
                + " the survivors.");
    assertThat(decide("5 sum() overdue", "5 max()", "5 sum()", "5").failure("subgroup [1, 2]"))
        .isInstanceOf(CollectiveMismatchException.class)
        .hasMessage(
            "In subgroup [1, 2]: The ranks disagree: ranks 0, 2 called sum(); rank 1 called max();"
                + " rank 3 called nothing yet. Every rank must make the same collective calls in"
                + " the same order.");
    assertThat(decide("5 sum() overdue", "5").failure(""))
        .isInstanceOf(OperationTimeoutException.class)
        .hasMessage(
            "sum() timed out waiting for rank 1. Rank 1 is busy. Check that every rank makes this"
                + " call, or raise MUSTER_TIMEOUT.");
    assertThat(decide("5 recover2() overdue").failure(""))
        .hasMessage(
            "recover2() timed out waiting for rank 2. Check that those processes were started, or"
                + " raise MUSTER_TIMEOUT.");
    assertThat(decide("5 sum()", "lost").failure("")).isNull();
  }

  @Test
  void membersTwoCollectivesApartBreakTheInvariant() {
    assertThatThrownBy(() -> decide("5", "7"))
        .isInstanceOf(AssertionError.class)
        .hasMessageContaining("at most one collective apart");
  }

  @Test
  void aLossRevokesTheGroupIfAnyVotersPolicySaysSo() {
    Decision decision = decide("4 barrier() throws", "4 strict", "lost");
    assertThat(decision.verdict()).isEqualTo(Decision.Verdict.REVOKED);
    assertThat(decision.revocation().depth()).isEqualTo(1);
    assertThat(decision.failure(""))
        .isInstanceOf(RankFailedException.class)
        .hasMessageContaining("lost rank 2");
    assertThat(decide("4 strict revokesRoot", "lost").revocation().depth()).isZero();
    assertThat(decide("4 barrier() strict", "4").verdict()).isEqualTo(Decision.Verdict.RERUN);
    assertThat(decide("4 strict revokes", "4").failure("")).isNull();
  }

  @Test
  void anEvictedVoterIsLostButWhatItHasFinishedIsCommitted() {
    Decision decision = decide("4 barrier() throws evicts2", "4 barrier()", "5 allReduce()");
    assertThat(decision.membership().ranks()).containsExactly(0, 1);
    assertThat(decision.firstUndecided()).isEqualTo(5);
    assertThat(decision.retainedResult()).containsExactly(4);
    assertThat(decision.blamed()).containsExactly(2);
    assertThat(decision.evictionCause(2)).contains("evicts2");
  }

  @Test
  void ofTwoThatEvictEachOtherTheLowerStaysAndTheLastAlwaysDoes() {
    assertThat(decide("4", "4 evicts2", "4 evicts1").membership().ranks()).containsExactly(0, 1);
    assertThat(decide("4 evicts1 evicts0", "4").membership().ranks()).containsExactly(0);
  }
}
