package io.muster.elastic;

import static io.muster.elastic.RecordingNetwork.drain;
import static io.muster.elastic.Samples.FAILURE_TIMEOUT_NS;
import static io.muster.elastic.Samples.address;
import static io.muster.elastic.Samples.incarnation;
import static io.muster.elastic.Samples.joiner;
import static io.muster.elastic.Samples.membership;
import static io.muster.elastic.Samples.newcomer;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.tuple;

import io.muster.elastic.Decision.Verdict;
import io.muster.elastic.RecordingNetwork.Sent;
import io.muster.transport.wire.Encoder;
import java.util.List;
import org.junit.jupiter.api.Test;

/** The requests at rank 0 of a group that has no other member. */
class JoinRequestsTest {
  private final RecordingNetwork network = new RecordingNetwork(0);
  private final FailureDetector detector =
      new FailureDetector(
          network, FAILURE_TIMEOUT_NS, FailureDetector.MAX_MEMBERS_WITHOUT_RELAY, 0);
  private final JoinRequests requests = new JoinRequests(network, detector);

  private void ask(Candidate candidate) {
    long peer = candidate.address().incarnation();
    detector.onConnected(peer, 0);
    requests.onJoinRequest(peer, Samples.read(candidate.encode(new Encoder())));
  }

  private void answerHeartbeats() {
    for (Sent ping : drain(network.heartbeats)) {
      RecordingNetwork theirs = new RecordingNetwork(ping.to());
      new FailureDetector(theirs, FAILURE_TIMEOUT_NS, FailureDetector.MAX_MEMBERS_WITHOUT_RELAY, 0)
          .onHeartbeat(incarnation(0), Samples.read(ping.message()), 0);
      detector.onHeartbeat(
          incarnation(ping.to()), Samples.read(theirs.heartbeats.getFirst().message()), 0);
    }
  }

  private void arrive(Candidate... candidates) {
    List.of(candidates).forEach(this::ask);
    answerHeartbeats();
  }

  /** Returns a decision after which process 10 has slot 1. */
  private static Decision decision(Verdict verdict) {
    Membership next = membership(1).next(2, Samples.byRank(address(0), address(10)), false);
    return new Decision(next, 0, new byte[0], verdict, "", List.of(), List.of(1), List.of(), null);
  }

  @Test
  void aCandidateCountsFromItsFirstLeaseUntilItDisconnects() {
    ask(joiner(10, 1));
    assertThat(requests.candidates()).isEmpty();
    answerHeartbeats();
    assertThat(requests.candidates()).containsExactly(joiner(10, 1));
    detector.onDisconnected(incarnation(10), 0);
    assertThat(requests.candidates()).isEmpty();
  }

  @Test
  void aRepeatedRequestUpdatesTheCandidateAndKeepsItsPlaceInLine() {
    arrive(joiner(11, 1), joiner(10, 2), joiner(11, 3));
    assertThat(requests.candidates()).containsExactly(joiner(11, 3), joiner(10, 2));
  }

  @Test
  void anAdmissionSeesOnlyTheCandidatesThatItCovers() {
    Admission extension = new Admission(Admission.Kind.EXTENSION, List.of(1, 2));
    arrive(newcomer(10, 2, 3));
    assertThat(requests.hasCandidateFor(Admission.WAITING)).isFalse();
    assertThat(requests.hasCandidateFor(extension)).isTrue();
    assertThat(requests.missingFor(extension, membership(1))).containsExactly(1);
    assertThat(requests.missingFor(Admission.WAITING, membership(1))).isEmpty();
  }

  @Test
  void anAdmissionRefusesThoseWhoWaitForASlotThatIsNowFilled() {
    Candidate notInJoin = new Candidate(address(14), 1, /* isWaiting= */ false, 0);
    arrive(joiner(10, 1), joiner(11, 1), newcomer(12, 1, 2), joiner(13, 2), notInJoin);
    requests.onDecision(decision(Verdict.ADMITTED));
    assertThat(network.messages)
        .extracting(Sent::to, Sent::type)
        .containsExactly(tuple(11, MessageType.JOIN_REFUSED), tuple(12, MessageType.JOIN_REFUSED));
    assertThat(requests.candidates()).containsExactly(joiner(13, 2), notInJoin);
  }

  @Test
  void anyOtherVerdictRefusesNobody() {
    arrive(joiner(10, 1), joiner(11, 1));
    requests.onDecision(decision(Verdict.TIMED_OUT));
    assertThat(network.messages).isEmpty();
    assertThat(requests.candidates()).containsExactly(joiner(11, 1));
  }
}
