package io.muster.elastic;

import static io.muster.elastic.Samples.byRank;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.elastic.MismatchCheck.DifferentCalls;
import io.muster.elastic.MismatchCheck.UnequalCounts;
import io.muster.elastic.PendingCall.Status;
import java.util.List;
import java.util.SortedMap;
import org.junit.jupiter.api.Test;

class MismatchCheckTest {
  private static PendingCall call(
      long fingerprint, List<Long> sends, List<Long> receives, Status status) {
    return new PendingCall(
        new CallDescription(fingerprint, "call()", sends, receives),
        status,
        false,
        Admission.NOBODY,
        List.of());
  }

  private static PendingCall call(long fingerprint) {
    return call(fingerprint, List.of(), List.of(), Status.IN_PROGRESS);
  }

  private static PendingCall allToAll(List<Long> sends, List<Long> receives) {
    return call(1, sends, receives, Status.IN_PROGRESS);
  }

  @Test
  void callsMatchIfTheirFingerprintsDo() {
    assertThat(MismatchCheck.among(byRank(call(1), call(1), call(1)))).isNull();
    assertThat(MismatchCheck.among(byRank(call(1), call(1), call(2))))
        .isEqualTo(new DifferentCalls());
  }

  @Test
  void aCallThatItsRankCannotMakeMatchesNoneNotEvenItself() {
    PendingCall unable = call(1, List.of(), List.of(), Status.UNABLE);
    assertThat(MismatchCheck.among(byRank(unable))).isEqualTo(new DifferentCalls());
  }

  @Test
  void eachPairOfAnAllToAllMustAgreeOnItsCount() {
    PendingCall zero = allToAll(List.of(1L, 2L), List.of(1L, 3L));
    assertThat(MismatchCheck.among(byRank(zero, allToAll(List.of(3L, 4L), List.of(2L, 4L)))))
        .isNull();

    SortedMap<Integer, PendingCall> calls =
        byRank(zero, allToAll(List.of(9L, 4L), List.of(2L, 4L)));
    MismatchCheck.Mismatch mismatch = MismatchCheck.among(calls);
    assertThat(mismatch).isEqualTo(new UnequalCounts(1, 9, 0, 3));
    assertThat(ExceptionTexts.mismatch(mismatch, calls, calls.keySet()))
        .isEqualTo(
            "The ranks disagree: in allToAll, rank 1 sends 9 elements to rank 0, which expects 3."
                + " Exchange the counts first, by an allToAll of one number for each rank.");
  }

  @Test
  void countsForARankThatHasNotCalledAreNotCompared() {
    PendingCall zero = allToAll(List.of(1L, 7L, 2L), List.of(1L, 8L, 3L));
    PendingCall two = allToAll(List.of(3L, 9L, 4L), List.of(2L, 6L, 4L));
    assertThat(MismatchCheck.among(byRank(zero, null, two))).isNull();
  }

  @Test
  void listsOfCountsThatAreTooShortAreNotReadBeyondTheirEnds() {
    PendingCall shortLists = allToAll(List.of(1L), List.of(1L));
    assertThat(MismatchCheck.among(byRank(shortLists, allToAll(List.of(3L, 4L), List.of(2L, 4L)))))
        .isNull();
  }
}
