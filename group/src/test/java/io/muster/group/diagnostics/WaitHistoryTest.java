package io.muster.group.diagnostics;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.elastic.Membership;
import io.muster.transport.PeerAddress;
import java.util.List;
import org.junit.jupiter.api.Test;

class WaitHistoryTest {
  private static final long MS = 1_000_000;
  private static final PeerAddress PEER = PeerAddress.inMemory(11, 1);
  private static final Membership GROUP =
      Membership.founding(List.of(PeerAddress.inMemory(10, 1), PEER));

  private final WaitHistory history = new WaitHistory();

  private RankStatus.PeerWaits at(long ms) {
    return history.toStatus(GROUP, ms * MS).getFirst();
  }

  @Test
  void manyWaitsAreSteadyAndFadeWhileTheirTotalStays() {
    for (long step = 1; step <= 10; step++) {
      history.add(PEER, 200 * MS, 200 * MS, step * 220 * MS);
    }
    assertThat(at(2200).steady()).isTrue();
    assertThat(at(2200).recentPercent()).isBetween(88, 94);
    assertThat(at(100_000)).isEqualTo(new RankStatus.PeerWaits(1, 2000 * MS, 0, true));
  }

  @Test
  void oneLongWaitIsNotSteadyHoweverOftenItIsLookedAt() {
    for (long second = 1; second <= 5; second++) {
      history.add(PEER, 1000 * MS, second * 1000 * MS, second * 1000 * MS);
    }
    assertThat(at(5000).totalNs()).isEqualTo(5000 * MS);
    assertThat(at(5000).steady()).isFalse();
  }
}
