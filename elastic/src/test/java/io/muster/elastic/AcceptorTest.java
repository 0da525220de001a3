package io.muster.elastic;

import static io.muster.elastic.Samples.keeping;
import static io.muster.elastic.ScriptedRank.RETRY_NS;
import static io.muster.elastic.ScriptedRank.ballot;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.tuple;

import io.muster.elastic.Round.Kind;
import io.muster.elastic.ScriptedRank.Event;
import io.muster.elastic.ScriptedRank.Message;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Rank 3 of four answers the others' ballots. */
class AcceptorTest {
  private static final Quorum ALL = new Quorum(List.of(0, 1, 2, 3), List.of());

  private final ScriptedRank own = new ScriptedRank(3, 4);
  private final Decision noChange = keeping(own.membership, 5, 0, 1, 2, 3);
  private final Decision without2 = keeping(own.membership, 5, 0, 1, 3);

  private Promise takePromise() {
    List<Message> promises = own.take(Kind.PROMISE);
    assertThat(promises).hasSize(1);
    return Promise.decode(promises.getFirst().body(), own.membership);
  }

  @Test
  void aPromiseReportsProgressAndHealthAndFreezesTheRank() {
    own.seesCrash(1);
    own.seesSilence(2);
    own.receive(0, Kind.START_VIEW_CHANGE, Ballot.NONE);
    assertThat(own.agreement.isFrozen()).isFalse();

    own.receive(0, Kind.PREPARE, ballot(1, 0));
    Promise promise = takePromise();
    assertThat(promise.report().firstUnfinished()).isEqualTo(5);
    assertThat(promise.crashed()).containsExactly(1);
    assertThat(promise.unreachable()).containsExactly(2);
    assertThat(promise.accepted()).isNull();
    assertThat(own.agreement.isFrozen()).isTrue();
  }

  @Test
  void requestsBelowThePromisedBallotGetANack() {
    own.receive(1, Kind.PREPARE, ballot(2, 1));
    var _ = takePromise();
    own.receive(0, Kind.PREPARE, ballot(1, 0));
    own.receiveAccept(ballot(1, 0), ALL, noChange);
    assertThat(own.take(Kind.NACK))
        .extracting(Message::to, Message::ballot)
        .containsExactly(tuple(0, ballot(2, 1)), tuple(0, ballot(2, 1)));
    assertThat(own.take(Kind.PROMISE)).isEmpty();
    assertThat(own.take(Kind.ACCEPTED)).isEmpty();
  }

  @Test
  void aLaterPromiseCarriesWhatWasAccepted() {
    own.receiveAccept(ballot(1, 1), ALL, noChange);
    own.receive(0, Kind.PREPARE, ballot(2, 0));
    Promise promise = takePromise();
    assertThat(promise.acceptedBallot()).isEqualTo(ballot(1, 1));
    assertThat(promise.accepted().membership()).isEqualTo(noChange.membership());
  }

  @Test
  void aHigherRankIsIgnoredWhileALowerOneIsProposing() {
    own.receive(0, Kind.PREPARE, ballot(1, 0));
    var _ = takePromise();
    own.after(4 * RETRY_NS - 1);
    own.receive(1, Kind.PREPARE, ballot(2, 1));
    assertThat(own.take(Kind.PROMISE)).isEmpty();
    own.after(1);
    own.receive(1, Kind.PREPARE, ballot(2, 1));
    assertThat(own.take(Kind.PROMISE)).extracting(Message::to).containsExactly(1);
  }

  @Test
  void aProposerThatCannotBeReachedGetsNoPromise() {
    own.seesSilence(0);
    own.receive(0, Kind.PREPARE, ballot(1, 0));
    assertThat(own.take(Kind.PROMISE)).isEmpty();
    assertThat(own.agreement.isFrozen()).isFalse();
  }

  @Test
  void droppingASilentRankWaitsOutItsLease() {
    own.receiveAccept(ballot(1, 0), new Quorum(List.of(0, 1, 3), List.of()), without2);
    own.after(RETRY_NS);
    assertThat(own.fenced).containsExactly(2);
    assertThat(own.take(Kind.ACCEPTED)).isEmpty();

    own.leasesExpired = true;
    own.after(RETRY_NS);
    own.after(RETRY_NS);
    assertThat(own.take(Kind.ACCEPTED))
        .extracting(Message::to, Message::ballot)
        .containsExactly(tuple(0, ballot(1, 0)));
  }

  @Test
  void droppingACrashedRankWaitsForNothing() {
    own.receiveAccept(ballot(1, 0), new Quorum(List.of(0, 1, 3), List.of(2)), without2);
    assertThat(own.fenced).isEmpty();
    assertThat(own.take(Kind.ACCEPTED)).hasSize(1);
  }

  @Test
  void repeatedRequestsAreAnsweredAgainButRecordedOnce() {
    own.receive(0, Kind.PREPARE, ballot(1, 0));
    own.receive(0, Kind.PREPARE, ballot(1, 0));
    own.receiveAccept(ballot(1, 0), ALL, noChange);
    own.receiveAccept(ballot(1, 0), ALL, noChange);
    assertThat(own.take(Kind.PROMISE)).hasSize(2);
    assertThat(own.take(Kind.ACCEPTED)).hasSize(2);
    assertThat(own.events)
        .containsExactly(
            new Event(BallotEvent.PROMISED, ballot(1, 0)),
            new Event(BallotEvent.ACCEPTED, ballot(1, 0)));
  }
}
