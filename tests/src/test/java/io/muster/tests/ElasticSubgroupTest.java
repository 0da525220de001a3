package io.muster.tests;

import static io.muster.tests.Fixtures.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.FailurePolicy;
import io.muster.ProcessGroup;
import io.muster.core.Message;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.RevokedException;
import io.muster.core.Tensor;
import io.muster.core.View;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Subgroups that take back a rank, which here is one that has been evicted and joins again. */
class ElasticSubgroupTest {
  private static final int VICTIM = 2;

  private static int sumOfRanks(ProcessGroup world, ProcessGroup subgroup) {
    int[] bits = {1 << world.rank()};
    subgroup.allReduce(Tensor.of(bits), ReduceOp.SUM);
    return bits[0];
  }

  /** Returns on the victim when it knows, and on the others when their view lacks it. */
  private static void evictVictim(ProcessGroup world) throws Exception {
    if (world.rank() == VICTIM) {
      world.sendBytes(new byte[0], 0);
      eventually("it is evicted", () -> !world.isMember());
      return;
    }
    if (world.rank() == 0) {
      world.recvBytes(VICTIM);
      world.evict(VICTIM, "a test");
    }
    world.barrier();
  }

  private static void readmitVictim(ProcessGroup world) {
    if (world.rank() == VICTIM) {
      world.join();
    } else {
      world.recoverRanks(VICTIM);
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"CONTINUE", "THROW"})
  void itTakesARankBackAgainAndAgain(FailurePolicy policy) {
    LocalRanks.threads(
        3,
        world -> {
          ProcessGroup all = world.elasticSubgroup(List.of(2, 0, 1), policy);
          ProcessGroup plain = world.subgroup(List.of(2, 0, 1));
          ProcessGroup others =
              world.rank() == VICTIM ? null : world.elasticSubgroup(List.of(0, 1));
          List<View> views = new CopyOnWriteArrayList<>();
          all.onViewChange(views::add);
          for (int round = 0; round < 3; round++) {
            assertThat(sumOfRanks(world, all)).isEqualTo(7);
            long epoch = all.view().epoch();
            world.barrier();
            evictVictim(world);
            if (round == 1 && world.rank() != VICTIM && policy == FailurePolicy.CONTINUE) {
              assertThat(sumOfRanks(world, all)).isEqualTo(3);
            }
            readmitVictim(world);
            assertThat(all.view().active()).containsExactly(0, 1, 2);
            assertThat(all.view().epoch()).isGreaterThan(epoch);
            assertThat(all.rank()).isEqualTo((world.rank() + 1) % 3);
            eventually("the listener is told", () -> views.contains(all.view()));
          }
          all.sendBytes(new byte[all.rank()], (all.rank() + 1) % 3);
          assertThat(all.recvBytes((all.rank() + 2) % 3)).hasSize((all.rank() + 2) % 3);
          if (others != null) {
            assertThat(others.view().epoch()).isZero();
            assertThat(sumOfRanks(world, others)).isEqualTo(3);
            assertThat(sumOfRanks(world, plain)).isEqualTo(3);
          }
          world.barrier();
        });
  }

  @Test
  void aCollectiveThatAllHaveStartedEndsBeforeTheRankIsBack() {
    LocalRanks.threads(
        3,
        world -> {
          ProcessGroup all = world.elasticSubgroup(List.of(0, 1, 2));
          evictVictim(world);
          Work<Outcome> earlier =
              world.rank() == VICTIM
                  ? null
                  : all.async().allReduce(Tensor.of(new int[3_000_000]), ReduceOp.SUM);
          readmitVictim(world);
          assertThat(sumOfRanks(world, all)).isEqualTo(7);
          assertThat(earlier == null || earlier.await().contributors().equals(List.of(0, 1)))
              .isTrue();
        });
  }

  @ParameterizedTest
  @CsvSource({"true, CONTINUE", "false, CONTINUE", "false, THROW"})
  void anOperationThatSpansTheAdmissionRevokesIt(boolean isMessage, FailurePolicy policy) {
    LocalRanks.threads(
        3,
        world -> {
          ProcessGroup all = world.elasticSubgroup(List.of(0, 1, 2), policy);
          evictVictim(world);
          if (world.rank() == 0 && isMessage) {
            all.sendBytes(new byte[1], 1);
          }
          Work<Outcome> early = world.rank() == 0 && !isMessage ? all.async().barrier() : null;
          readmitVictim(world);
          if (early != null) {
            assertThatThrownBy(early::await)
                .hasMessageContaining(
                    policy == FailurePolicy.THROW ? "rank 2" : "no collective may be called");
          }
          assertThatThrownBy(all::barrier)
              .isInstanceOf(RevokedException.class)
              .hasMessageContaining("while it took a rank back");
          all.resume();
          assertThat(sumOfRanks(world, all)).isEqualTo(7);
        });
  }

  /** The sender may leave the former subgroup before the receiver has looked for its message. */
  @Test
  void aMessageThatWasNotReceivedRevokesItWhicheverRankIsFirst() {
    LocalRanks.threads(
        5,
        world -> {
          ProcessGroup all = world.elasticSubgroup(List.of(0, 1, 2, 3, 4));
          for (int round = 0; round < 20; round++) {
            evictVictim(world);
            if (world.rank() == 0) {
              all.sendBytes(new byte[1], round % 2 == 0 ? 1 : 4);
            }
            readmitVictim(world);
            assertThatThrownBy(all::barrier).isInstanceOf(RevokedException.class);
            all.resume();
            world.barrier();
          }
        });
  }

  @Test
  void aReceiveThatWaitsDuringTheAdmissionIsRevoked() {
    LocalRanks.threads(
        3,
        world -> {
          ProcessGroup all = world.elasticSubgroup(List.of(0, 1, 2));
          evictVictim(world);
          Work<Message> waiting = world.rank() == 0 ? all.irecv(Tensor.of(new int[1]), 1) : null;
          readmitVictim(world);
          if (waiting != null) {
            assertThatThrownBy(waiting::await).isInstanceOf(RevokedException.class);
          }
          assertThatThrownBy(all::barrier).isInstanceOf(RevokedException.class);
          world.barrier();
        });
  }

  @Test
  void aRevocationLastsThroughTheAdmission() {
    LocalRanks.threads(
        3,
        world -> {
          ProcessGroup all = world.elasticSubgroup(List.of(0, 1, 2), FailurePolicy.REVOKE);
          evictVictim(world);
          readmitVictim(world);
          assertThatThrownBy(all::barrier).hasMessageContaining("had not been resumed");
          all.resume();
          assertThat(sumOfRanks(world, all)).isEqualTo(7);
        });
  }

  @Test
  void onlyTheRootGroupMakesOneAndItHasNoSubgroups() {
    LocalRanks.threads(
        1,
        world -> {
          List<Integer> own = List.of(0);
          assertThatThrownBy(() -> world.subgroup(own).elasticSubgroup(own))
              .hasMessageContaining("on the root group");
          assertThatThrownBy(() -> world.elasticSubgroup(own).subgroup(own))
              .hasMessageContaining("has no subgroups");
        });
  }
}
