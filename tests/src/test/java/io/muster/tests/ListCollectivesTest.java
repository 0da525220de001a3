package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

/** What {@link Conformance} does not cover of the collectives on lists of tensors. */
class ListCollectivesTest {
  @Test
  void longSeparateTensorsOfEveryKindArrive() {
    LocalRanks.threads(
        3,
        group -> {
          int rank = group.rank();
          List<Tensor> in = new ArrayList<>();
          List<Tensor> out = new ArrayList<>();
          for (int peer = 0; peer < 3; peer++) {
            in.add(Exercise.copyOf(Fixtures.pattern(200_000 + peer, 3 * rank + peer), group, peer));
            out.add(Exercise.copyOf(new int[200_000 + rank], group, peer));
          }
          group.allToAllList(in, out);
          for (int peer = 0; peer < 3; peer++) {
            MemorySegment sent =
                MemorySegment.ofArray(Fixtures.pattern(200_000 + rank, 3 * peer + rank));
            assertThat(out.get(peer).segment().mismatch(sent)).isEqualTo(-1);
          }
          in.forEach(Tensor::close);
          out.forEach(Tensor::close);
        });
  }

  @Test
  void oneTensorMayGoToAllButNoneMayBeWrittenTwice() {
    LocalRanks.threads(
        2,
        group -> {
          Tensor own = Tensor.of(new int[] {group.rank() + 1});
          Tensor a = Tensor.of(new int[1]);
          Tensor b = Tensor.of(new int[1]);
          group.allToAllList(List.of(own, own), List.of(a, b));
          assertThat(List.of(a.getLong(0), b.getLong(0))).containsExactly(1L, 2L);

          assertThatThrownBy(() -> group.allGatherList(own, List.of(a, a)))
              .hasMessageContaining("a tensor of its own");
          assertThatThrownBy(() -> group.allToAllList(List.of(own, a), List.of(a, b)))
              .hasMessageContaining("overlap");
          assertThatThrownBy(() -> group.reduceScatterList(List.of(own, own), own, ReduceOp.SUM))
              .hasMessageContaining("overlaps the list's tensor " + (1 - group.rank()));
          assertThatThrownBy(() -> group.allGatherList(own, List.of(a)))
              .hasMessageContaining("each of the 2 slots");
          assertThatThrownBy(() -> group.allGatherList(own, List.of(a, Tensor.of(new float[1]))))
              .hasMessageContaining("same dtype");
          assertThatThrownBy(() -> group.gatherList(own, List.of(a, Tensor.of(new int[2])), 0))
              .hasMessageContaining("must have 1 elements");
          assertThat(group.barrier().contributors()).hasSize(2);
        });
  }
}
