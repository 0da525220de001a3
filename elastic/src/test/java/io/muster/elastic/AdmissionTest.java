package io.muster.elastic;

import static io.muster.elastic.Candidate.ANY_RANK;
import static io.muster.elastic.Samples.address;
import static io.muster.elastic.Samples.joiner;
import static io.muster.elastic.Samples.newcomer;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.Test;

class AdmissionTest {
  private static final Admission RECOVER_1_AND_3 =
      new Admission(Admission.Kind.LISTED, List.of(1, 3));
  private static final Admission EXTEND_TO_5 =
      new Admission(Admission.Kind.EXTENSION, List.of(3, 4));
  private static final Set<Integer> FILLED = Set.of(0, 2);

  @Test
  void eachKindCoversItsOwnCandidates() {
    Candidate any = joiner(10, ANY_RANK);
    Candidate listed = joiner(11, 3);
    Candidate unlisted = joiner(12, 4);
    Candidate newcomer = newcomer(13, 3, 5);
    Candidate notInJoin = new Candidate(address(14), 3, /* isWaiting= */ false, 0);
    List<Candidate> all = List.of(any, listed, unlisted, newcomer, notInJoin, newcomer(15, 3, 6));

    assertThat(all).filteredOn(Admission.NOBODY::covers).isEmpty();
    assertThat(all).filteredOn(Admission.WAITING::covers).containsExactly(any, listed, unlisted);
    assertThat(all).filteredOn(RECOVER_1_AND_3::covers).containsExactly(any, listed);
    assertThat(all).filteredOn(EXTEND_TO_5::covers).containsExactly(newcomer);
  }

  @Test
  void aJoinerThatNamesASlotIsServedBeforeOneThatTakesAny() {
    assertThat(Admission.WAITING.assignSlots(List.of(joiner(10, ANY_RANK), joiner(11, 1)), FILLED))
        .isEqualTo(Map.of(1, address(11), 3, address(10)));
  }

  @Test
  void aSlotGoesToItsFirstCandidateAndNeverDisplacesAMember() {
    assertThat(
            Admission.WAITING.assignSlots(
                List.of(joiner(10, 1), joiner(11, 1), joiner(12, 2)), FILLED))
        .isEqualTo(Map.of(1, address(10)));
  }

  @Test
  void recoveringFillsOnlyTheListedSlots() {
    List<Candidate> three =
        List.of(joiner(10, ANY_RANK), joiner(11, ANY_RANK), joiner(12, ANY_RANK));
    assertThat(RECOVER_1_AND_3.assignSlots(three, FILLED))
        .isEqualTo(Map.of(1, address(10), 3, address(11)));
    assertThat(RECOVER_1_AND_3.missing(three, FILLED)).isEmpty();
    assertThat(RECOVER_1_AND_3.missing(List.of(joiner(10, 3)), FILLED)).containsExactly(1);
    assertThat(RECOVER_1_AND_3.missing(List.of(), Set.of(0, 1))).containsExactly(3);
  }

  @Test
  void anExtensionLeavesASlotThatAJoinerWantsEmptyAndDoesNotWaitForIt() {
    List<Candidate> candidates = List.of(joiner(10, 3));
    assertThat(EXTEND_TO_5.assignSlots(candidates, FILLED)).isEmpty();
    assertThat(EXTEND_TO_5.missing(candidates, FILLED)).containsExactly(4);
  }

  @Test
  void anExtensionByNoSlotsIsMalformed() {
    Encoder message = Encoder.of(Admission.Kind.EXTENSION).putRanks(List.of());
    assertThatThrownBy(() -> Admission.decode(Samples.read(message)))
        .isInstanceOf(WireException.class);
  }
}
