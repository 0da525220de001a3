package io.muster.elastic;

import static io.muster.elastic.RecordingNetwork.drain;
import static io.muster.elastic.Samples.MS;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.internal.Ranks;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Rank 0 of three has been in collective 5 since time zero. */
class MismatchDetectorTest {
  private static final CurrentCall OWN = new CurrentCall(0, 5, 1, false);
  private static final CurrentCall DIFFERENT = new CurrentCall(0, 5, 2, false);
  private static final CurrentCall UNABLE = new CurrentCall(0, 5, 1, true);

  private final RecordingNetwork network = new RecordingNetwork(0);
  private final MismatchDetector detector = new MismatchDetector(network);
  private Membership membership = Samples.membership(3);

  private void hear(int rank, CurrentCall call) {
    hear(rank, call, List.of(rank));
  }

  private void hear(int rank, CurrentCall call, List<Integer> callers) {
    Encoder message = call.encode(new Encoder()).putRankSet(Ranks.toBits(callers));
    detector.onMessage(Samples.incarnation(rank), Samples.read(message));
  }

  private boolean findsMismatchAt(long nowNs) {
    return detector.compare(membership, OWN, nowNs, /* sawMismatch= */ false, nowNs);
  }

  private boolean announcesAt(long nowNs) {
    var _ = findsMismatchAt(nowNs);
    return !drain(network.messages).isEmpty();
  }

  @Test
  void aCallIsAnnouncedAfter100MsAndThenOnceASecond() {
    assertThat(announcesAt(99 * MS)).isFalse();
    assertThat(announcesAt(100 * MS)).isTrue();
    assertThat(announcesAt(1099 * MS)).isFalse();
    assertThat(announcesAt(1100 * MS)).isTrue();
  }

  @Test
  void upToSeventeenMembersAllAreTold() {
    membership = Samples.membership(17);
    var _ = findsMismatchAt(100 * MS);
    assertThat(network.messages).hasSize(16);
  }

  @Test
  void inALargeGroupOnlyNeighboursAreToldAndPassOnWhoHasCalled() {
    membership = Samples.membership(1024);
    var _ = findsMismatchAt(100 * MS);
    assertThat(drain(network.messages)).hasSize(43);

    hear(1, OWN, Ranks.where(1024, rank -> rank != 700));
    assertThat(detector.absent(membership, 5)).containsExactly(700);
    assertThat(announcesAt(149 * MS)).isFalse();
    var _ = findsMismatchAt(150 * MS);
    Decoder passedOn = Samples.bodyOf(drain(network.messages).getFirst().message());
    assertThat(CurrentCall.decode(passedOn)).isEqualTo(OWN);
    assertThat(passedOn.getRankSet().cardinality()).isEqualTo(1023);
    assertThat(announcesAt(1149 * MS)).isFalse();

    hear(8, UNABLE, List.of(8, 700));
    assertThat(findsMismatchAt(1149 * MS)).isTrue();
  }

  @Test
  void aDifferentCallIsAnsweredAtOnceButCountsOnlyWhenAllHaveSpoken() {
    hear(1, DIFFERENT);
    assertThat(findsMismatchAt(0)).isFalse();
    assertThat(network.messages)
        .extracting(sent -> CurrentCall.decode(Samples.bodyOf(sent.message())))
        .containsExactly(UNABLE, UNABLE);
    hear(2, OWN);
    assertThat(findsMismatchAt(0)).isTrue();
  }

  @Test
  void equalCallsAreNoMismatchUnlessARankIsUnableOrAFrameDoesNotFit() {
    hear(1, OWN);
    hear(2, OWN);
    assertThat(announcesAt(0)).isFalse();
    assertThat(findsMismatchAt(5000 * MS)).isFalse();
    assertThat(detector.compare(membership, OWN, 0, /* sawMismatch= */ true, 0)).isTrue();
    assertThat(detector.compare(membership, UNABLE, 0, /* sawMismatch= */ false, 0)).isTrue();
    hear(2, UNABLE);
    assertThat(findsMismatchAt(0)).isTrue();
  }

  @Test
  void callsOfAnotherSequenceNumberOrRoundAreNotCompared() {
    hear(1, OWN);
    hear(2, new CurrentCall(0, 6, 2, false));
    assertThat(findsMismatchAt(200 * MS)).isFalse();
    hear(2, new CurrentCall(1, 5, 2, false));
    assertThat(findsMismatchAt(200 * MS)).isFalse();
  }

  @Test
  void theCallOfARankThatWasDroppedIsForgotten() {
    hear(1, OWN);
    hear(2, DIFFERENT);
    membership = Samples.keeping(membership, 5, 0, 1).membership();
    detector.keepOnly(membership);
    assertThat(findsMismatchAt(200 * MS)).isFalse();
  }

  @Test
  void membersAreAbsentOnlyOnceTheyWouldHaveAnnouncedTheirCalls() {
    hear(1, new CurrentCall(0, 4, 1, false));
    assertThat(detector.absent(membership, 5)).isEmpty();
    assertThat(announcesAt(100 * MS)).isTrue();
    assertThat(detector.absent(membership, 5)).containsExactly(1, 2);
    hear(1, OWN);
    hear(2, new CurrentCall(0, 6, 1, false));
    assertThat(detector.absent(membership, 5)).isEmpty();
  }
}
