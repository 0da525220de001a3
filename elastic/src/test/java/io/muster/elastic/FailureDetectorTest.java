package io.muster.elastic;

import static io.muster.elastic.RecordingNetwork.drain;
import static io.muster.elastic.Samples.FAILURE_TIMEOUT_NS;
import static io.muster.elastic.Samples.MS;
import static io.muster.elastic.Samples.address;
import static io.muster.elastic.Samples.incarnation;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.elastic.RecordingNetwork.Sent;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Two detectors, whose heartbeats and clock the test controls. Most tests observe {@code own}. */
class FailureDetectorTest {
  private static final long INTERVAL_NS = FAILURE_TIMEOUT_NS / 10;

  /** The clock wraps around during a test, as {@code System.nanoTime()} may. */
  private long nowNs = Long.MAX_VALUE - 500 * MS;

  private final RecordingNetwork ownNetwork = new RecordingNetwork(0);
  private final RecordingNetwork peerNetwork = new RecordingNetwork(1);
  private final FailureDetector own =
      new FailureDetector(
          ownNetwork, FAILURE_TIMEOUT_NS, FailureDetector.MAX_MEMBERS_WITHOUT_RELAY, nowNs);
  private FailureDetector peer =
      new FailureDetector(
          peerNetwork, FAILURE_TIMEOUT_NS, FailureDetector.MAX_MEMBERS_WITHOUT_RELAY, nowNs);

  @BeforeEach
  void watchThePeer() {
    own.watch(address(1), nowNs);
  }

  private void connect() {
    peer.watch(address(0), nowNs);
    own.onConnected(incarnation(1), nowNs);
    peer.onConnected(incarnation(0), nowNs);
    exchangeHeartbeats();
    ownNetwork.dialled.clear();
  }

  private void exchangeHeartbeats() {
    while (!ownNetwork.heartbeats.isEmpty() || !peerNetwork.heartbeats.isEmpty()) {
      deliverToPeer();
      deliverToOwn(drain(peerNetwork.heartbeats));
    }
  }

  private void deliverToPeer() {
    for (Sent sent : drain(ownNetwork.heartbeats)) {
      peer.onHeartbeat(incarnation(0), Samples.read(sent.message()), nowNs);
    }
  }

  private void deliverToOwn(List<Sent> heartbeats) {
    for (Sent sent : heartbeats) {
      own.onHeartbeat(incarnation(1), Samples.read(sent.message()), nowNs);
    }
  }

  /** Runs both detectors for some heartbeat intervals. */
  private void runBoth(int intervals) {
    for (int i = 0; i < intervals; i++) {
      nowNs += INTERVAL_NS;
      own.tick(nowNs);
      peer.tick(nowNs);
      exchangeHeartbeats();
    }
  }

  /** Runs {@code own} for some heartbeat intervals, and loses its heartbeats. */
  private void runAlone(int intervals) {
    for (int i = 0; i < intervals; i++) {
      nowNs += INTERVAL_NS;
      own.tick(nowNs);
      ownNetwork.heartbeats.clear();
    }
  }

  private void refuse() {
    own.onDisconnected(incarnation(1), nowNs);
    own.onRefused(incarnation(1), nowNs);
  }

  private String peerSeems() {
    Health health = own.health();
    return health.hasCrashed(address(1))
        ? "crashed"
        : health.isUnreachable(address(1)) ? "unreachable" : "usable";
  }

  @Test
  void aRankIsLeasedFromTheFirstAnswerAndWhileAnswersCome() {
    assertThat(own.isLeased(nowNs)).isFalse();
    connect();
    Health health = own.health();
    int signals = ownNetwork.signals;
    runBoth(30);
    assertThat(own.isLeased(nowNs)).isTrue();
    assertThat(peerSeems()).isEqualTo("usable");
    assertThat(own.health()).isSameAs(health);
    assertThat(ownNetwork.signals)
        .as("the node sleeps on while nothing changes")
        .isEqualTo(signals);
  }

  @Test
  void aLeaseRunsFromWhenTheHeartbeatWasSentNotFromItsAnswer() {
    connect();
    nowNs += INTERVAL_NS;
    long sentNs = nowNs;
    own.tick(nowNs);
    nowNs += 400 * MS;
    exchangeHeartbeats();
    assertThat(own.isLeased(sentNs + FAILURE_TIMEOUT_NS - 1)).isTrue();
    assertThat(own.isLeased(sentNs + FAILURE_TIMEOUT_NS)).isFalse();
  }

  @Test
  void anAnswerThatWasOvertakenDoesNotShortenTheLease() {
    connect();
    own.tick(nowNs);
    deliverToPeer();
    List<Sent> overtaken = drain(peerNetwork.heartbeats);
    runBoth(5);
    deliverToOwn(overtaken);
    assertThat(own.isLeased(nowNs + FAILURE_TIMEOUT_NS - 1)).isTrue();
  }

  @Test
  void aPeerThatRefusesAConnectionDuringItsLeaseHasCrashed() {
    connect();
    own.onDisconnected(incarnation(1), nowNs);
    assertThat(peerSeems()).as("a closed connection proves nothing").isEqualTo("usable");
    own.onRefused(incarnation(1), nowNs);
    assertThat(peerSeems()).isEqualTo("crashed");
    runAlone(30);
    assertThat(own.isLeased(nowNs)).as("a crashed peer's lease is not needed").isTrue();
    assertThat(ownNetwork.dialled).as("only the dial that was refused").containsExactly(1);
  }

  @Test
  void aPeerThatNeverAnsweredIsOnlySilent() {
    refuse();
    runAlone(11);
    assertThat(peerSeems()).isEqualTo("unreachable");
  }

  @Test
  void aSilentPeerIsUnreachableAfterTheTimeoutAndUsableWhenItAnswers() {
    connect();
    runAlone(10);
    assertThat(peerSeems()).isEqualTo("usable");
    runAlone(1);
    assertThat(peerSeems()).isEqualTo("unreachable");
    assertThat(own.isLeased(nowNs)).isFalse();
    runBoth(1);
    assertThat(peerSeems()).isEqualTo("usable");
    assertThat(own.isLeased(nowNs)).isTrue();
  }

  @Test
  void aRankThatWakesFromAPauseAccusesNobodyAndIsWokenByItsNewLease() {
    connect();
    nowNs += 10 * FAILURE_TIMEOUT_NS;
    own.tick(nowNs);
    assertThat(peerSeems()).isEqualTo("usable");
    assertThat(own.isLeased(nowNs)).isFalse();
    int signals = ownNetwork.signals;
    exchangeHeartbeats();
    assertThat(own.isLeased(nowNs)).isTrue();
    assertThat(ownNetwork.signals).isGreaterThan(signals);
  }

  /** The peer may have dropped this rank, finished the job and exited. */
  @Test
  void aRankThatWakesToARefusalDoesNotTakeItForACrash() {
    connect();
    nowNs += FAILURE_TIMEOUT_NS;
    refuse();
    runAlone(11);
    assertThat(peerSeems()).isEqualTo("unreachable");
    assertThat(own.isLeased(nowNs)).isFalse();
  }

  @Test
  void fencingEndsOnlyWhenThePeerNoLongerHoldsALease() {
    connect();
    assertThat(own.fence(address(1), nowNs)).isFalse();
    assertThat(peerSeems()).isEqualTo("unreachable");
    runBoth(9);
    assertThat(peer.isLeased(nowNs)).isTrue();
    assertThat(own.fence(address(1), nowNs)).isFalse();
    runBoth(1);
    assertThat(peer.isLeased(nowNs)).isFalse();
    assertThat(own.fence(address(1), nowNs)).isTrue();
    own.onLinkBroken(address(1));
    runBoth(10);
    assertThat(peer.isLeased(nowNs)).as("a fence is never lifted").isFalse();
  }

  @Test
  void fencingWaitsOutThePeersTimeoutIfThatIsLonger() {
    peer =
        new FailureDetector(
            peerNetwork, 3 * FAILURE_TIMEOUT_NS, FailureDetector.MAX_MEMBERS_WITHOUT_RELAY, nowNs);
    connect();
    assertThat(own.fence(address(1), nowNs + 3 * FAILURE_TIMEOUT_NS - 1)).isFalse();
    assertThat(own.fence(address(1), nowNs + 3 * FAILURE_TIMEOUT_NS)).isTrue();
  }

  @Test
  void fencingACrashedPeerTakesNoTime() {
    connect();
    refuse();
    assertThat(own.fence(address(1), nowNs)).isTrue();
  }

  @Test
  void aPeerBehindABrokenLinkIsUnreachableButKeepsItsLease() {
    connect();
    own.onLinkBroken(address(1));
    runBoth(20);
    assertThat(peerSeems()).isEqualTo("unreachable");
    assertThat(peer.health().isUnreachable(address(0))).as("the other end is told").isTrue();
    assertThat(peer.isLeased(nowNs)).isTrue();
  }

  @Test
  void aDroppedPeerIsToldAtOnce() {
    connect();
    own.drop(address(1), "");
    exchangeHeartbeats();
    assertThat(peer.health().dropCause()).isEmpty();
    assertThat(own.health().dropCause()).isNull();
  }

  @Test
  void aDroppedPeerThatMissedItIsToldWhenItNextAsksForALease() {
    connect();
    own.drop(address(1), "");
    own.onDisconnected(incarnation(1), nowNs);
    runAlone(30);
    assertThat(own.isLeased(nowNs)).isTrue();
    assertThat(ownNetwork.dialled).isEmpty();
    assertThat(peer.health().dropCause()).isNull();

    own.onConnected(incarnation(1), nowNs);
    runBoth(1);
    assertThat(peer.health().dropCause()).isEmpty();
    assertThat(peer.isLeased(nowNs)).isFalse();
  }

  @Test
  void aRankThatStopsSaysSoOnceAndFallsSilent() {
    connect();
    own.stop();
    own.stop();
    assertThat(ownNetwork.messages).extracting(Sent::type).containsExactly(MessageType.LEFT);
    runBoth(10);
    assertThat(peer.isLeased(nowNs)).isFalse();
    own.onDisconnected(incarnation(1), nowNs);
    assertThat(ownNetwork.dialled).isEmpty();

    peer.onGone(address(0));
    assertThat(peer.health().hasCrashed(address(0))).isTrue();
  }

  /** It would count this rank as crashed, though this rank has voted to drop it. */
  @Test
  void aFencedPeerIsNotToldThatThisRankHasLeft() {
    connect();
    var _ = own.fence(address(1), nowNs);
    own.stop();
    assertThat(ownNetwork.messages).isEmpty();
  }

  @Test
  void ofTwoNewMembersTheLowerIncarnationDialsFirst() {
    peer.watch(address(0), nowNs);
    assertThat(ownNetwork.dialled).containsExactly(1);
    assertThat(peerNetwork.dialled).isEmpty();
    peer.tick(nowNs);
    assertThat(peerNetwork.dialled).containsExactly(0);
  }

  @Test
  void aConnectionThatKeepsClosingIsRedialledOnlyAFewTimesInAnInterval() {
    connect();
    for (int interval = 0; interval < 2; interval++) {
      for (int i = 0; i < 100; i++) {
        own.onDisconnected(incarnation(1), nowNs);
      }
      assertThat(drain(ownNetwork.dialled)).hasSize(8);
      runAlone(1);
      assertThat(drain(ownNetwork.dialled)).containsExactly(1);
    }
  }

  @Test
  void aConnectionThatBringsNoAnswersIsReplacedWellBeforeItsPeerIsSuspected() {
    connect();
    runBoth(20);
    assertThat(ownNetwork.replaced).isEmpty();
    runAlone(4);
    assertThat(ownNetwork.replaced).containsExactly(1);
    assertThat(peerSeems()).isEqualTo("usable");
  }

  @Test
  void aNewConnectionBringsAFencedMemberNoLease() {
    connect();
    peer.fence(address(0), nowNs);
    own.onDisconnected(incarnation(1), nowNs);
    peer.onDisconnected(incarnation(0), nowNs);
    own.onConnected(incarnation(1), nowNs);
    peer.onConnected(incarnation(0), nowNs);
    runBoth(11);
    assertThat(own.isLeased(nowNs)).isFalse();
    assertThat(peer.health().isUsable(address(0))).isFalse();
  }

  @Test
  void aRankThatHasStoppedSaysSoAgainOnEachNewConnection() {
    connect();
    peer.stop();
    peerNetwork.messages.clear();
    own.onConnected(incarnation(1), nowNs);
    exchangeHeartbeats();
    assertThat(peerNetwork.messages).extracting(Sent::type).containsExactly(MessageType.LEFT);
  }
}
