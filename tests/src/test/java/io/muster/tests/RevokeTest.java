package io.muster.tests;

import static io.muster.tests.Fixtures.onThread;
import static io.muster.tests.Fixtures.pattern;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.RevokedException;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Revoking a group and its subgroups, and resuming them. */
class RevokeTest {
  private static void assertRevoked(Runnable call) {
    assertThatThrownBy(call::run)
        .isInstanceOf(RevokedException.class)
        .hasMessageContainingAll("revoked", "bad batch", "resume()");
  }

  @Test
  void oneRanksRevokeEndsEveryWaitAndResumeDiscardsUndeliveredMessages() {
    LocalRanks.threads(
        4,
        world -> {
          int rank = world.rank();
          ProcessGroup child = world.subgroup(List.of(0, 1, 2, 3));
          ProcessGroup grandchild = child.subgroup(List.of(0, 1, 2, 3));
          List<ProcessGroup> groups = List.of(world, child, grandchild);
          groups.forEach(group -> group.send(Tensor.of(new int[] {-1}), (rank + 1) % 4));
          groups.forEach(ProcessGroup::barrier);
          int[] data = pattern(500_000, rank);
          switch (rank) {
            case 0 -> assertRevoked(() -> world.allReduce(Tensor.of(data), ReduceOp.SUM));
            case 1 -> assertRevoked(() -> child.recv(Tensor.of(data), 0, 5));
            case 2 -> assertRevoked(() -> grandchild.send(Tensor.of(data), 0, 5));
            default -> {
              world.revoke("bad batch");
              assertRevoked(() -> grandchild.send(Tensor.of(new int[1]), 0));
            }
          }
          assertThat(data).isEqualTo(pattern(500_000, rank));
          for (int i = 0; i <= rank; i++) { // The ranks need not make the same calls meanwhile.
            groups.forEach(group -> assertRevoked(group::barrier));
          }
          assertRevoked(() -> world.isend(Tensor.of(data), 0).await());
          assertRevoked(() -> world.subgroup(List.of(rank)));
          assertRevoked(child::resume);

          assertThat(world.resume().contributors()).hasSize(4);
          for (ProcessGroup group : groups) {
            group.send(Tensor.of(new int[] {rank}), (rank + 1) % 4);
            group.recv(Tensor.of(data), (rank + 3) % 4);
            assertThat(data[0]).isEqualTo((rank + 3) % 4);
            assertThat(group.barrier().contributors()).hasSize(4);
          }
        });
  }

  @Test
  void revokingASubgroupLeavesItsParentUsable() {
    LocalRanks.threads(
        2,
        world -> {
          ProcessGroup child = world.subgroup(List.of(0, 1));
          child.revoke("bad batch");
          assertRevoked(child::barrier);
          assertThat(world.barrier().contributors()).hasSize(2);
          child.resume();
          assertThat(child.barrier().contributors()).hasSize(2);
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aRankMayResumeWithoutHavingSeenARevocation(boolean revoke) {
    LocalRanks.threads(
        2,
        world -> {
          int[] data = {1};
          if (world.rank() == 0) {
            world.send(Tensor.of(data), 1);
            if (revoke) {
              world.revoke("bad batch");
            }
          }
          world.resume();
          if (world.rank() == 0) {
            world.send(Tensor.of(new int[] {2}), 1);
          } else {
            world.recv(Tensor.of(data), 0);
            assertThat(data).containsExactly(2);
          }
        });
  }

  @Test
  void collectivesThatRaceWithARevocationEndAlikeEverywhere() {
    LocalRanks.threads(
        3,
        world -> {
          for (int trial = 0; trial < 40; trial++) {
            CompletableFuture<Boolean> revoker = null;
            long[] finished = {0};
            try {
              for (; ; finished[0]++) {
                if (finished[0] == trial % 7 && world.rank() == trial % 3) {
                  revoker =
                      onThread(
                          () -> {
                            world.revoke("bad batch");
                            return true;
                          });
                }
                world.allReduce(Tensor.of(new int[trial % 2 == 0 ? 1 : 30_000]), ReduceOp.SUM);
              }
            } catch (RevokedException e) {
              assertThat(revoker == null || revoker.join()).isTrue();
              world.resume();
            }
            long[] all = new long[3];
            world.allGather(Tensor.of(finished), Tensor.of(all));
            assertThat(all).containsOnly(finished[0]);
          }
        });
  }

  @Test
  void waitingForASlowRankToResumeCausesNoRepeatedReruns() {
    LocalRanks.threads(
        2,
        world -> {
          if (world.rank() == 0) {
            // After 100 ms of waiting, rank 1 tells the others which call it is in.
            Thread.sleep(300);
            world.revoke("bad batch");
          } else {
            assertRevoked(world::barrier);
            Thread.sleep(300);
          }
          world.resume();
          assertThat(world.stats().reruns()).isLessThan(2);
        });
  }
}
