package io.muster.elastic;

import static io.muster.elastic.RecordingNetwork.drain;
import static io.muster.elastic.Samples.idleAt;
import static io.muster.elastic.Samples.keeping;
import static io.muster.elastic.ScriptedRank.RETRY_NS;
import static io.muster.elastic.ScriptedRank.ballot;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Named.named;

import io.muster.elastic.RecordingNetwork.Sent;
import io.muster.elastic.Round.Kind;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Three real agreements, between which the test carries the messages. */
class AgreementTest {
  private final List<ScriptedRank> ranks =
      IntStream.range(0, 3).mapToObj(rank -> new ScriptedRank(rank, 3)).toList();
  private final ScriptedRank zero = ranks.get(0);
  private final ScriptedRank one = ranks.get(1);
  private final ScriptedRank two = ranks.get(2);

  /** Delivers what a rank has sent to these others, and loses the rest. */
  private void deliver(ScriptedRank from, ScriptedRank... to) {
    for (Sent sent : drain(from.network.messages)) {
      if (List.of(to).contains(ranks.get(sent.to()))) {
        ranks.get(sent.to()).receive(from.rank, sent.message());
      }
    }
  }

  /** Runs these ranks for a while, cut off from the others. */
  private void run(ScriptedRank... side) {
    for (int step = 0; step < 20; step++) {
      for (ScriptedRank rank : side) {
        rank.after(RETRY_NS / 2);
        deliver(rank, side);
      }
    }
  }

  /** Runs rank 0's ballot until it has all promises, and has ACCEPT ready to be delivered. */
  private void zeroProposes() {
    zero.requestDecision();
    deliver(zero, one, two);
    deliver(one, zero);
    deliver(two, zero);
  }

  private void zeroDecidesAndTellsNobody() {
    zeroProposes();
    deliver(zero, one, two);
    deliver(one, zero);
    deliver(two, zero);
    assertThat(zero.decisions).hasSize(1);
    zero.network.messages.clear();
  }

  private void zeroCrashes() {
    one.seesCrash(0);
    two.seesCrash(0);
    run(one, two);
  }

  private static void assertAllDecided(List<Integer> members, ScriptedRank... learners) {
    for (ScriptedRank rank : learners) {
      assertThat(rank.decisions).hasSize(1);
      assertThat(rank.decisions.getFirst().membership().ranks()).isEqualTo(members);
      assertThat(rank.decisions.getFirst().toMessage().toByteArray())
          .isEqualTo(learners[0].decisions.getFirst().toMessage().toByteArray());
      assertThat(rank.agreement.isUnderWay()).isFalse();
      assertThat(rank.agreement.isFrozen()).isFalse();
    }
  }

  @Test
  void anyMemberCanAskAndOnlyTheLowestProposes() {
    one.firstUnfinished = 6;
    two.requestDecision();
    run(zero, one, two);
    assertAllDecided(List.of(0, 1, 2), zero, one, two);
    assertThat(two.decisions.getFirst().firstUndecided()).isEqualTo(6);
    assertThat(two.events).allMatch(event -> event.ballot() == ballot(1, 0));
  }

  @Test
  void aProposerThatDiesBeforeAnyoneHasAcceptedIsDropped() {
    zeroProposes();
    zeroCrashes();
    assertAllDecided(List.of(1, 2), one, two);
  }

  @Test
  void aProposalThatOneSurvivorHasAcceptedIsKept() {
    zeroProposes();
    deliver(zero, two);
    zeroCrashes();
    assertAllDecided(List.of(0, 1, 2), one, two);
  }

  @Test
  void survivorsReachTheDecisionOnWhichADeadProposerHasActed() {
    zero.firstUnfinished = 6;
    zeroDecidesAndTellsNobody();
    zeroCrashes();
    assertAllDecided(List.of(0, 1, 2), zero, one, two);
  }

  @Test
  void onlyTheMajorityOfAPartitionDecidesAndOnlyOnceEveryVotersLeaseHasExpired() {
    zero.seesSilence(1);
    zero.seesSilence(2);
    one.seesSilence(0);
    two.seesSilence(0);
    ranks.forEach(ScriptedRank::requestDecision);
    zero.leasesExpired = true;
    one.leasesExpired = true;
    run(zero);
    run(one, two);
    assertThat(ranks).allMatch(rank -> rank.decisions.isEmpty());

    two.leasesExpired = true;
    run(one, two);
    assertAllDecided(List.of(1, 2), one, two);
  }

  @Test
  void aMemberThatMissedTheDecisionGetsItByAskingAgain() {
    zeroDecidesAndTellsNobody();
    run(zero, two);
    assertAllDecided(List.of(0, 1, 2), zero, two);
    run(one, two);
    assertAllDecided(List.of(0, 1, 2), one, two);
  }

  @Test
  void aMemberThatHearsOfTheNextRoundSaysThatItIsBehind() {
    zeroDecidesAndTellsNobody();
    zero.requestDecision();
    one.network.messages.clear();
    deliver(zero, one);
    assertThat(one.decisions).isEmpty();
    deliver(one, zero);
    deliver(zero, one);
    assertThat(one.decisions).hasSize(1);

    run(zero, one, two);
    assertThat(ranks)
        .allSatisfy(
            rank ->
                assertThat(rank.decisions)
                    .extracting(each -> each.membership().round())
                    .containsExactly(1, 2));
  }

  @Test
  void aJoinerCanAskAnyMemberForItsWelcome() {
    zeroDecidesAndTellsNobody();
    zero.receive(2, Agreement.requestForWelcome());
    assertThat(zero.network.messages).extracting(Sent::type).containsExactly(MessageType.DECISION);
  }

  @Test
  void aRepeatedDecisionIsIgnoredButADifferentOneBreaksTheInvariant() {
    Encoder decision = keeping(one.membership, 5, 0, 1).toMessage();
    one.receive(0, decision);
    one.receive(0, decision);
    assertThat(one.decisions).hasSize(1);
    assertThatThrownBy(() -> one.receive(2, keeping(one.membership, 5, 1, 2).toMessage()))
        .isInstanceOf(AssertionError.class)
        .hasMessageContaining("a round is decided once");
  }

  /** Messages from rank 0 to rank 1. */
  static Stream<Named<Encoder>> malformed() {
    Decision valid = keeping(Samples.membership(3), 5, 0, 1, 2);
    Decision tooLate = keeping(valid.membership(), 5, 0, 1, 2);
    return Stream.of(
        named("a request without a ballot", Round.message(Kind.PREPARE, 0, Ballot.NONE)),
        named("a negative ballot", Round.message(Kind.PREPARE, 0, -ballot(1, 0))),
        named(
            "the ballot of a rank that is no member", Round.message(Kind.PREPARE, 0, ballot(1, 9))),
        named("a ballot that cannot be outranked", Round.message(Kind.NACK, 0, Long.MAX_VALUE)),
        named("a minority", accept(List.of(1), valid)),
        named("a minority padded with repeats", accept(List.of(1, 1, 1), valid)),
        named("a minority padded with strangers", accept(List.of(1, 8, 9), valid)),
        named("a quorum without the receiver", accept(List.of(0, 2), valid)),
        named("a proposal for another round", accept(List.of(0, 1, 2), tooLate)),
        named(
            "a promise with another round's decision",
            new Promise(ballot(1, 0), tooLate, List.of(), List.of(), idleAt(5))
                .encode(Round.message(Kind.PROMISE, 0, ballot(2, 1)))),
        named(
            "a promise with a negative sequence number",
            new Promise(Ballot.NONE, null, List.of(), List.of(), idleAt(-7))
                .encode(Round.message(Kind.PROMISE, 0, ballot(2, 1)))));
  }

  private static Encoder accept(List<Integer> voters, Decision decision) {
    return new Proposal(new Quorum(voters, List.of()), decision)
        .encode(Round.message(Kind.ACCEPT, 0, ballot(1, 0)));
  }

  @ParameterizedTest
  @MethodSource("malformed")
  void aMalformedMessageIsRefusedAndDoesNoHarm(Encoder message) {
    assertThatThrownBy(() -> one.receive(0, message)).isInstanceOf(WireException.class);
    assertThat(one.agreement.isFrozen()).isFalse();
    assertThat(one.fenced).isEmpty();
    one.requestDecision();
    run(zero, one, two);
    assertAllDecided(List.of(0, 1, 2), zero, one, two);
  }

  @Test
  void aLargeGroupAsksItsLowestMembersFirstAndAllOnlyLater() {
    ScriptedRank high = new ScriptedRank(500, 1024);
    high.seesCrash(0);
    high.requestDecision();
    assertThat(high.take(Kind.START_VIEW_CHANGE)).hasSize(9);
    high.after(Samples.FAILURE_TIMEOUT_NS);
    assertThat(high.take(Kind.START_VIEW_CHANGE)).hasSize(1023);
  }

  @Test
  void aDecisionLeavesOutTheAddressesThatMembersHave() {
    Membership large = Samples.membership(1024);
    Decision decision = keeping(large, 5, large.ranks().subList(1, 1024).toArray(Integer[]::new));
    assertThat(decision.toMessage().toByteArray()).hasSizeLessThan(256);
    assertThat(Decision.decode(Samples.bodyOf(decision.toWelcome()), _ -> null).membership())
        .isEqualTo(decision.membership());
  }

  @Test
  void nobodyIsRemindedWhileAProposerIsAtWork() {
    ScriptedRank two = new ScriptedRank(2, 3);
    for (int i = 0; i < 20; i++) {
      two.receive(0, Kind.PREPARE, ScriptedRank.ballot(1, 0));
      two.after(ScriptedRank.RETRY_NS);
    }
    assertThat(two.take(Kind.START_VIEW_CHANGE)).isEmpty();
    two.after(4 * ScriptedRank.RETRY_NS);
    assertThat(two.take(Kind.START_VIEW_CHANGE)).hasSize(2);
  }
}
