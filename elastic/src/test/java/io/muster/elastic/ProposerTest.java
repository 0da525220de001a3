package io.muster.elastic;

import static io.muster.elastic.Samples.FAILURE_TIMEOUT_NS;
import static io.muster.elastic.Samples.idleAt;
import static io.muster.elastic.Samples.keeping;
import static io.muster.elastic.ScriptedRank.RETRY_NS;
import static io.muster.elastic.ScriptedRank.ballot;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.elastic.Round.Kind;
import io.muster.elastic.ScriptedRank.Event;
import io.muster.elastic.ScriptedRank.Message;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Rank 0 of three proposes, unless a test says otherwise. */
class ProposerTest {
  private static final long FIRST = ballot(1, 0);
  private static final Promise PLAIN =
      new Promise(Ballot.NONE, null, List.of(), List.of(), idleAt(5));

  private final ScriptedRank own = new ScriptedRank(0, 3);

  private void allPromise(long ballot) {
    own.receivePromise(1, ballot, PLAIN);
    own.receivePromise(2, ballot, PLAIN);
  }

  private Proposal takeProposal() {
    return Proposal.decode(own.take(Kind.ACCEPT).getLast().body(), own.membership);
  }

  @Test
  void aMajorityIsNotEnoughWhileAnotherMemberMayAnswer() {
    own.requestDecision();
    assertThat(own.take(Kind.PREPARE)).extracting(Message::to).containsExactly(1, 2);
    own.receivePromise(1, FIRST, PLAIN);
    assertThat(own.take(Kind.ACCEPT)).isEmpty();
    own.receivePromise(2, FIRST, PLAIN);
    assertThat(own.take(Kind.ACCEPT)).extracting(Message::to).containsExactly(1, 2);

    own.receive(1, Kind.ACCEPTED, FIRST);
    assertThat(own.decisions).isEmpty();
    own.receive(2, Kind.ACCEPTED, FIRST);
    assertThat(own.decisions).hasSize(1);
    assertThat(own.events)
        .extracting(Event::event)
        .containsExactly(
            BallotEvent.STARTED, BallotEvent.PROMISED, BallotEvent.PROPOSED, BallotEvent.ACCEPTED);
  }

  @Test
  void requestsAreRepeatedOnceARetryInterval() {
    own.requestDecision();
    own.after(RETRY_NS - 1);
    assertThat(own.take(Kind.PREPARE)).hasSize(2);
    own.after(1);
    assertThat(own.take(Kind.PREPARE)).extracting(Message::ballot).containsExactly(FIRST, FIRST);
  }

  @Test
  void aCompetingBallotIsOutrankedAndOldAnswersNoLongerCount() {
    own.requestDecision();
    allPromise(FIRST);
    own.receive(1, Kind.ACCEPTED, FIRST);
    own.network.messages.clear();

    own.receive(2, Kind.NACK, ballot(3, 2));
    long second = ballot(4, 0);
    assertThat(own.events).contains(new Event(BallotEvent.PREEMPTED, FIRST));
    assertThat(own.take(Kind.PREPARE)).extracting(Message::ballot).containsExactly(second, second);
    allPromise(FIRST);
    assertThat(own.take(Kind.ACCEPT)).isEmpty();

    allPromise(second);
    own.receive(2, Kind.ACCEPTED, second);
    own.receive(1, Kind.ACCEPTED, FIRST);
    assertThat(own.decisions).isEmpty();
    own.receive(1, Kind.ACCEPTED, second);
    assertThat(own.decisions).hasSize(1);
  }

  @Test
  void theDecisionOfTheHighestAcceptedBallotIsAdopted() {
    own.receive(1, Kind.NACK, ballot(2, 2));
    Decision later = keeping(own.membership, 42, 0, 1, 2);
    Decision earlier = keeping(own.membership, 41, 0, 1, 2);
    own.receivePromise(
        1, ballot(3, 0), new Promise(ballot(2, 2), later, List.of(), List.of(), idleAt(5)));
    own.receivePromise(
        2, ballot(3, 0), new Promise(ballot(1, 1), earlier, List.of(), List.of(), idleAt(5)));
    assertThat(takeProposal().decision().firstUndecided()).isEqualTo(42);
  }

  @Test
  void aRankThatAVoterKnowsToHaveCrashedIsNotAwaited() {
    own.requestDecision();
    own.receivePromise(1, FIRST, new Promise(Ballot.NONE, null, List.of(2), List.of(), idleAt(5)));
    assertThat(takeProposal().quorum()).isEqualTo(new Quorum(List.of(0, 1), List.of(2)));
  }

  @Test
  void losingAVoterStartsANewBallotThatKeepsTheDecision() {
    own.requestDecision();
    allPromise(FIRST);
    own.seesCrash(2);
    own.after(0);
    own.receivePromise(1, ballot(2, 0), PLAIN);
    Proposal proposal = takeProposal();
    assertThat(proposal.quorum().voters()).containsExactly(0, 1);
    assertThat(proposal.decision().membership().ranks())
        .as("the next round will drop it")
        .containsExactly(0, 1, 2);
  }

  @Test
  void aPromiseThatIsNotRepeatedGoesStale() {
    own.requestDecision();
    own.receivePromise(1, FIRST, PLAIN);
    own.after(FAILURE_TIMEOUT_NS / 2 + 1);
    own.receivePromise(2, FIRST, PLAIN);
    assertThat(own.take(Kind.ACCEPT)).isEmpty();
    own.receivePromise(1, FIRST, PLAIN);
    assertThat(own.take(Kind.ACCEPT)).hasSize(2);
  }

  @Test
  void aMinorityStartsNoBallot() {
    own.seesSilence(1);
    own.seesSilence(2);
    own.requestDecision();
    own.after(10 * FAILURE_TIMEOUT_NS);
    assertThat(own.events).isEmpty();
    assertThat(own.agreement.seesMajority()).isFalse();
  }

  @Test
  void aProposerThatTheOthersCannotReachBacksOff() {
    Promise cutOff = new Promise(Ballot.NONE, null, List.of(), List.of(0), idleAt(5));
    own.requestDecision();
    own.receivePromise(1, FIRST, cutOff);
    own.receivePromise(2, FIRST, cutOff);
    assertThat(own.take(Kind.ACCEPT)).isEmpty();
    own.network.messages.clear();
    own.after(2 * FAILURE_TIMEOUT_NS - 1);
    assertThat(own.take(Kind.PREPARE)).isEmpty();
    own.after(1);
    assertThat(own.take(Kind.PREPARE)).isNotEmpty();
  }

  @Test
  void aRankWaitsTwoRetryIntervalsForEachUsableLowerRank() {
    ScriptedRank three = new ScriptedRank(3, 4);
    three.seesCrash(1);
    three.requestDecision();
    assertThat(three.take(Kind.START_VIEW_CHANGE)).hasSize(3);
    three.after(4 * RETRY_NS - 1);
    assertThat(three.take(Kind.PREPARE)).isEmpty();
    three.after(1);
    assertThat(three.take(Kind.PREPARE)).isNotEmpty();
  }
}
