package io.muster.collectives;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.collectives.Signature.Kind;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Plans for a group of five slots, of which 0, 2 and 3 are filled. Elements have two bytes. */
class PlanTest {
  private static final Blocks BLOCKS = Blocks.of(new long[] {1, 2, 3, 4, 5});

  private static Plan plan(int self, Signature signature) {
    Plan plan = new Plan(List.of(0, 2, 3), self);
    plan.begin(signature);
    return plan;
  }

  private static Plan plan(int self, Kind kind, int root) {
    return plan(self, Signature.divided(kind, DType.INT16, BLOCKS, ReduceOp.SUM, root));
  }

  private static List<Long> byPeer(IntToLongFunction function) {
    return IntStream.range(0, 3).mapToObj(function::applyAsLong).toList();
  }

  private static List<Long> emptyRanges(Plan plan) {
    List<Long> ranges = new ArrayList<>();
    plan.forEachEmptyBlock((offset, length) -> ranges.addAll(List.of(offset, length)));
    return ranges;
  }

  @Test
  void aGatherLaysPeersOutBySlotAndZeroesEmptySlotsOnTheRoot() {
    Plan root = plan(1, Kind.GATHER, 2);
    assertThat(root.root()).isEqualTo(1);
    assertThat(byPeer(peer -> root.bytes(peer, 1))).containsExactly(2L, 6L, 8L);
    assertThat(byPeer(root::outputOffset)).containsExactly(0L, 6L, 12L);
    assertThat(byPeer(root::inputBytes)).containsExactly(2L, 6L, 8L);
    assertThat(emptyRanges(root)).containsExactly(2L, 4L, 20L, 10L);

    Plan other = plan(2, Kind.GATHER, 2);
    assertThat(byPeer(peer -> other.bytes(2, peer))).containsExactly(0L, 8L, 0L);
    assertThat(List.of(other.isPartner(0), other.isPartner(1))).containsExactly(false, true);
    assertThat(emptyRanges(other)).isEmpty();
  }

  @Test
  void aScatterSkipsTheBlocksOfEmptySlots() {
    Plan root = plan(0, Kind.SCATTER, 0);
    assertThat(byPeer(peer -> root.bytes(0, peer))).containsExactly(2L, 6L, 8L);
    assertThat(byPeer(root::inputOffset)).containsExactly(0L, 6L, 12L);
    assertThat(byPeer(root::inputBytes)).containsExactly(30L, 0L, 0L);
  }

  @Test
  void aRootInAnEmptySlotIsMissing() {
    assertThat(plan(0, Kind.SCATTER, 1).isRootless()).isTrue();
    assertThat(plan(0, Kind.SCATTER, 2).isRootless()).isFalse();
    assertThat(plan(0, Kind.ALL_GATHER, Signature.NO_ROOT).isRootless()).isFalse();
  }

  @Test
  void twoRanksOfAnUnevenAllToAllHaveOneSaltOnlyIfTheirCountsAgree() {
    Plan first = plan(0, uneven(new long[] {0, 0, 7, 0}, new long[] {0, 0, 9, 0}));
    Plan agreeing = plan(1, uneven(new long[] {9, 0, 0, 0}, new long[] {7, 0, 0, 0}));
    Plan swapped = plan(1, uneven(new long[] {7, 0, 0, 0}, new long[] {9, 0, 0, 0}));
    assertThat(first.salt(1)).isEqualTo(agreeing.salt(0)).isNotEqualTo(swapped.salt(0));
  }

  private static Signature uneven(long[] sent, long[] received) {
    return Signature.unevenAllToAll(DType.INT16, Blocks.of(sent), Blocks.of(received));
  }

  /** The tensor has 6 MiB, and the root, if there is one, is the first peer. */
  @ParameterizedTest
  @CsvSource({
    "ALL_REDUCE, false, 12, 12",
    "ALL_REDUCE, true, 8, 8",
    "REDUCE, false, 0, 6",
    "REDUCE, true, 4, 6",
    "BROADCAST, false, 12, 0",
    "BROADCAST, true, 6, 3"
  })
  void aDeviceScheduleSendsTheBytesThatItsCommentSays(
      Kind kind, boolean twoSteps, long firstMib, long othersMib) {
    Signature signature =
        Signature.whole(
            kind,
            DType.INT16,
            3 << 20,
            ReduceOp.SUM,
            kind == Kind.ALL_REDUCE ? Signature.NO_ROOT : 0);
    IntToLongFunction sentMib =
        from -> {
          DeviceSchedule schedule = new DeviceSchedule(plan(from, signature), 3, twoSteps);
          return IntStream.range(0, 3)
                  .filter(to -> to != from)
                  .mapToLong(to -> schedule.first(from, to) + schedule.second(from, to))
                  .sum()
              >> 20;
        };
    assertThat(byPeer(sentMib)).containsExactly(firstMib, othersMib, othersMib);
  }
}
