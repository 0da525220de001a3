package io.muster.elastic;

import static io.muster.elastic.RecordingNetwork.drain;
import static io.muster.elastic.Samples.MS;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.transport.wire.Encoder;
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
    detector.onMessage(Samples.incarnation(rank), Samples.read(call.encode(new Encoder())));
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
  void aLargerGroupRepeatsLessOften() {
    membership = Samples.membership(24);
    assertThat(announcesAt(100 * MS)).isTrue();
    assertThat(announcesAt(3099 * MS)).isFalse();
    assertThat(announcesAt(3100 * MS)).isTrue();
  }

  @Test
  void aDifferentCallIsAnsweredAtOnceButCountsOnlyWhenAllHaveSpoken() {
    hear(1, DIFFERENT);
    assertThat(findsMismatchAt(0)).isFalse();
    assertThat(network.messages)
        .filteredOn(sent -> sent.to() != 0)
        .extracting(sent -> CurrentCall.decode(Samples.bodyOf(sent.message())))
        .containsExactly(OWN, OWN);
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
  void callsOfAnotherSequenceNumberOrGenerationAreNotCompared() {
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
