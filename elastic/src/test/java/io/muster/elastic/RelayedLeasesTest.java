package io.muster.elastic;

import static io.muster.elastic.RecordingNetwork.drain;
import static io.muster.elastic.Samples.FAILURE_TIMEOUT_NS;
import static io.muster.elastic.Samples.address;
import static io.muster.elastic.Samples.incarnation;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.internal.Ranks;
import io.muster.elastic.RecordingNetwork.Sent;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiPredicate;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The failure detectors of a group whose leases rank 0 relays. */
class RelayedLeasesTest {
  private static final int SIZE = 6;
  private static final long INTERVAL_NS = FAILURE_TIMEOUT_NS / 10;

  private final List<RecordingNetwork> networks = new ArrayList<>();
  private final List<FailureDetector> detectors = new ArrayList<>();
  private BiPredicate<Integer, Integer> isCut = (_, _) -> false;
  private long nowNs;
  private int heartbeats;

  @BeforeEach
  void connectAll() {
    for (int rank = 0; rank < SIZE; rank++) {
      networks.add(new RecordingNetwork(rank));
      FailureDetector detector =
          new FailureDetector(networks.getLast(), FAILURE_TIMEOUT_NS, SIZE - 1, nowNs);
      for (int peer = 0; peer < SIZE; peer++) {
        if (peer != rank) {
          detector.watch(address(peer), nowNs);
          detector.onConnected(incarnation(peer), nowNs);
        }
      }
      detector.onMembership(Samples.membership(SIZE));
      detectors.add(detector);
    }
    deliver();
    run(5);
  }

  private void deliver() {
    while (networks.stream().anyMatch(network -> !network.heartbeats.isEmpty())) {
      for (int from = 0; from < SIZE; from++) {
        for (Sent sent : drain(networks.get(from).heartbeats)) {
          heartbeats++;
          if (!isCut.test(from, sent.to()) && !isCut.test(sent.to(), from)) {
            detectors
                .get(sent.to())
                .onHeartbeat(incarnation(from), Samples.read(sent.message()), nowNs);
          }
        }
      }
    }
  }

  private void run(int intervals) {
    for (int i = 0; i < intervals; i++) {
      nowNs += INTERVAL_NS;
      detectors.forEach(detector -> detector.tick(nowNs));
      deliver();
    }
  }

  private List<Integer> unreachableFrom(int rank) {
    return Ranks.where(SIZE, peer -> detectors.get(rank).health().isUnreachable(address(peer)));
  }

  @Test
  void allKeepTheirLeasesWithTwoHeartbeatsForEachMember() {
    heartbeats = 0;
    run(30);
    assertThat(heartbeats).isEqualTo(30 * 2 * (SIZE - 1));
    assertThat(detectors).allMatch(detector -> detector.isLeased(nowNs + FAILURE_TIMEOUT_NS / 2));
    assertThat(networks).allMatch(network -> network.replaced.isEmpty());
  }

  @Test
  void everyConnectionStillCarriesAHeartbeatNowAndThen() {
    heartbeats = 0;
    run(100);
    assertThat(heartbeats).isEqualTo(100 * 2 * (SIZE - 1) + 2 * SIZE * (SIZE - 1));
  }

  @Test
  void whenTheRelayFallsSilentOnlyItIsSuspected() {
    isCut = (from, _) -> from == 0;
    run(11);
    assertThat(unreachableFrom(3)).containsExactly(0);
    assertThat(networks.get(3).replaced).containsOnly(0);
  }

  @Test
  void aSilentMemberCanBeDroppedAsSoonAsItIsSuspected() {
    isCut = (from, _) -> from == 4;
    run(12);
    assertThat(unreachableFrom(3)).containsExactly(4);
    assertThat(detectors.get(3).fence(address(4), nowNs)).isTrue();
    assertThat(detectors.get(4).isLeased(nowNs)).isFalse();
  }

  @Test
  void aFenceEndsTheLeaseThoughTheRelayStillListsBoth() {
    for (int i = 0; i < 10; i++) {
      assertThat(detectors.get(3).fence(address(4), nowNs)).isFalse();
      run(1);
    }
    assertThat(detectors.get(3).fence(address(4), nowNs)).isTrue();
    assertThat(Ranks.where(SIZE, rank -> !detectors.get(rank).isLeased(nowNs))).containsExactly(4);
  }

  @Test
  void twoMembersFindThatTheyAreCutOffOnceOneNeedsTheOther() {
    isCut = (from, to) -> from == 3 && to > 3;
    run(20);
    assertThat(unreachableFrom(3)).isEmpty();

    detectors.get(3).send(incarnation(4), Agreement.requestForWelcome());
    detectors.get(3).onLinkUsed(address(5));
    run(11);
    assertThat(unreachableFrom(3)).containsExactly(4, 5);
    assertThat(unreachableFrom(4)).isEmpty();
    run(100);
    assertThat(unreachableFrom(4)).as("after a keep-alive").containsExactly(3);
  }

  @Test
  void theRelayGoesOnWhileAllFenceALiveMember() {
    for (int rank = 0; rank < SIZE - 1; rank++) {
      var _ = detectors.get(rank).fence(address(SIZE - 1), nowNs);
    }
    heartbeats = 0;
    run(8);
    assertThat(heartbeats).isLessThanOrEqualTo(8 * 5 * (SIZE - 1));
  }

  @Test
  void aConnectionIsReplacedOnlyAfterItHasFailedToAnswerForAThirdOfTheTimeout() {
    isCut = (_, _) -> true;
    run(4);
    assertThat(networks.get(3).replaced).isEmpty();
    run(1);
    assertThat(networks.get(3).replaced).hasSize(SIZE - 1);
  }

  @Test
  void theHigherOfTwoNewMembersLeavesTheLowerTimeForItsHandshake() {
    RecordingNetwork network = new RecordingNetwork(1);
    FailureDetector higher = new FailureDetector(network, FAILURE_TIMEOUT_NS, 1, 0);
    higher.watch(address(0), 0);
    higher.onMembership(Samples.membership(2));
    for (int i = 1; i <= 3; i++) {
      higher.tick(i * INTERVAL_NS);
    }
    assertThat(network.dialled).isEmpty();
    higher.tick(4 * INTERVAL_NS);
    assertThat(network.dialled).containsExactly(0);
  }
}
