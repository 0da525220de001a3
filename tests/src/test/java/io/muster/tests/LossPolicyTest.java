package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.FailurePolicy;
import io.muster.ProcessGroup;
import io.muster.core.EvictedException;
import io.muster.core.Message;
import io.muster.core.Outcome;
import io.muster.core.RankFailedException;
import io.muster.core.RevokedException;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * {@code FailurePolicy.REVOKE} and {@code evict}. An error in a rank's threads stands in for its
 * crash.
 */
class LossPolicyTest {
  private static void crash(ProcessGroup group) {
    HostFaults.throwIntoControlThread(group, new LinkageError("a crash for a test"));
    assertThatThrownBy(() -> group.recv(Tensor.of(new int[1]), group.rank(), 99))
        .hasMessageContaining("a crash for a test");
  }

  private static void signal(ProcessGroup group, int rank) {
    group.send(Tensor.of(new int[1]), rank);
  }

  private static void awaitSignal(ProcessGroup group, int rank) {
    group.recv(Tensor.of(new int[1]), rank);
  }

  @Test
  void oneResumeReopensASubgroupThatLostAMemberWhileItWasRevoked() {
    CountDownLatch revoked = new CountDownLatch(2);
    LocalRanks.threads(
        3,
        options -> options.onFailure(FailurePolicy.REVOKE),
        group -> {
          ProcessGroup pair = group.rank() < 2 ? group.subgroup(List.of(0, 1)) : null;
          group.barrier();
          if (group.rank() == 2) {
            group.revoke("a first fault");
          } else {
            assertThatThrownBy(() -> awaitSignal(pair, 1 - pair.rank()))
                .isInstanceOf(RevokedException.class);
            revoked.countDown();
          }
          revoked.await();
          if (group.rank() == 1) {
            HostFaults.throwIntoControlThread(group, new LinkageError("a crash for a test"));
            Fixtures.eventually("the rank has left", () -> !group.isMember());
            return;
          }
          assertThat(group.resume().contributors()).containsExactly(0, 2);
          if (group.rank() == 0) {
            assertThat(pair.barrier().contributors()).containsExactly(0);
          }
        });
  }

  @ParameterizedTest
  @EnumSource(
      value = FailurePolicy.class,
      names = {"THROW", "REVOKE"})
  void onlyRevokeKeepsQueuedGathersFromZeroingTheLostBlock(FailurePolicy policy) {
    LocalRanks.threads(
        3,
        options -> options.onFailure(policy),
        group -> {
          if (group.rank() == 2) {
            awaitSignal(group, 0);
            awaitSignal(group, 1);
            crash(group);
            return;
          }
          int[][] weights = {{1, 2, 3}, {1, 2, 3}, {1, 2, 3}};
          List<Work<Outcome>> gathers =
              Stream.of(weights)
                  .map(
                      layer ->
                          group
                              .async()
                              .allGather(Tensor.of(layer).slice(group.rank(), 1), Tensor.of(layer)))
                  .toList();
          signal(group, 2);
          assertThatThrownBy(gathers.get(0)::await)
              .isInstanceOfSatisfying(
                  RankFailedException.class, e -> assertThat(e.ranks()).containsExactly(2));
          if (policy == FailurePolicy.THROW) {
            gathers.get(2).await();
            assertThat(weights[2]).containsExactly(1, 2, 0);
            return;
          }
          assertThatThrownBy(gathers.get(1)::await)
              .isInstanceOf(RevokedException.class)
              .hasMessageContainingAll("lost rank 2", "resume()");
          assertThatThrownBy(gathers.get(2)::await).isInstanceOf(RevokedException.class);
          assertThatThrownBy(() -> signal(group, 1 - group.rank()))
              .isInstanceOf(RevokedException.class);
          assertThat(weights).isDeepEqualTo(new int[][] {{1, 2, 3}, {1, 2, 3}, {1, 2, 3}});
          assertThat(group.resume().contributors()).containsExactly(0, 1);
          assertThat(group.view().active()).containsExactly(0, 1);
          assertThat(group.barrier().contributors()).containsExactly(0, 1);
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aDeathEndsWaitsForSurvivorsThoughNoCollectiveIsRunning(boolean inSubgroup) {
    FailurePolicy ofRoot = inSubgroup ? FailurePolicy.CONTINUE : FailurePolicy.REVOKE;
    LocalRanks.threads(
        3,
        options -> options.onFailure(ofRoot),
        root -> {
          ProcessGroup group =
              inSubgroup ? root.subgroup(List.of(0, 1, 2), FailurePolicy.REVOKE) : root;
          if (group.rank() == 2) {
            awaitSignal(group, 0);
            awaitSignal(group, 1);
            crash(root);
            return;
          }
          Work<Message> forSurvivor = group.irecv(Tensor.of(new int[1]), 1 - group.rank());
          signal(group, 2);
          assertThatThrownBy(forSurvivor::await)
              .isInstanceOf(RevokedException.class)
              .hasMessageContaining("lost rank 2");
          assertThat(group.resume().contributors()).containsExactly(0, 1);
          assertThat(root.barrier().contributors()).containsExactly(0, 1);
        });
  }

  @Test
  void aRankThatFinishesEarlyRevokesNothing() {
    LocalRanks.threads(
        3,
        options -> options.onFailure(FailurePolicy.REVOKE),
        group -> {
          if (group.rank() == 2) {
            group.close();
            return;
          }
          Fixtures.eventually("rank 2 has gone", () -> !group.peerState(2));
          for (int i = 0; i < 500; i++) {
            signal(group, 1 - group.rank());
            awaitSignal(group, 1 - group.rank());
          }
          assertThat(group.stats().viewChanges()).isZero();
        });
  }

  @Test
  void anEvictedRankIsToldWhyAndCanJoinAgain() {
    CyclicBarrier connected = new CyclicBarrier(3);
    LocalRanks.threads(
        3,
        options -> options.failureTimeout(Duration.ofMinutes(10)),
        group -> {
          connected.await(); // An earlier eviction would end connect() itself.
          if (group.rank() == 1) {
            assertThatThrownBy(group::barrier)
                .isInstanceOf(EvictedException.class)
                .hasMessageContaining("was evicted by rank 2 (its loss is NaN)");
            assertThat(group.join()).containsExactly(1);
          } else {
            if (group.rank() == 2) {
              group.evict(1, "its loss is NaN");
              group.evict(1, "it has gone already");
            }
            assertThat(group.barrier().contributors()).containsExactly(0, 2);
            group.recoverRanks(1);
          }
          assertThat(group.barrier().contributors()).containsExactly(0, 1, 2);
        });
  }

  @Test
  void anEvictionIsALossUnderThePolicy() {
    CyclicBarrier connected = new CyclicBarrier(2);
    LocalRanks.threads(
        2,
        options -> options.onFailure(FailurePolicy.THROW),
        group -> {
          connected.await(); // An earlier eviction would end connect() itself.
          if (group.rank() == 0) {
            assertThatThrownBy(() -> awaitSignal(group, 1)).isInstanceOf(EvictedException.class);
            return;
          }
          assertThatThrownBy(() -> group.evict(2, "")).isInstanceOf(IllegalArgumentException.class);
          assertThatThrownBy(() -> group.subgroup(List.of(1)).evict(0, ""))
              .hasMessageContaining("on the root group");
          group.evict(0, "a test");
          assertThatThrownBy(group::barrier).isInstanceOf(RankFailedException.class);
          assertThatThrownBy(() -> group.evict(1, "")).hasMessageContaining("last member");
          assertThat(group.barrier().contributors()).containsExactly(1);
        });
  }
}
