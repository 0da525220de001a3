package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.collectives.AlgorithmRunner;
import io.muster.collectives.Blocks;
import io.muster.collectives.CollectiveFrameType;
import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.internal.Ranks;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.workspace.Workspace;
import io.muster.p2p.P2pEngine;
import io.muster.p2p.Transfer;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.Link;
import io.muster.transport.LinkMux;
import io.muster.transport.LoopbackLink;
import io.muster.transport.TrafficCounters;
import java.lang.foreign.Arena;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * The algorithms alone, with tensors of many windows, on links that hold two frames, in seeded
 * orders. A rank that is late keeps what it is sent, so that must not grow with the tensor.
 */
class FlowControlTest {
  @ParameterizedTest
  @EnumSource(names = "BARRIER", mode = EnumSource.Mode.EXCLUDE)
  void noAlgorithmFloodsALateRankOrDeadlocks(Signature.Kind kind) {
    for (int seed = 0; seed < 8; seed++) {
      int size = 2 + seed % 4;
      int root = kind.isFromRoot() || kind.isToRoot() ? seed % size : Signature.NO_ROOT;
      boolean uneven = seed >= 4 && kind != Signature.Kind.ALL_TO_ALL;
      run(new Exercise(kind, size, 300_000 * size, uneven, root, seed), new Random(seed));
    }
  }

  @Test
  void aSendThatWaitedForANewcomerCarriesTheCurrentGeneration() {
    P2pEngine p2pEngine = new P2pEngine(0, 3);
    p2pEngine.growTo(2);
    p2pEngine.post(new Transfer().set(true, HostMemory.EMPTY, DType.INT8, 1, 0));
    LoopbackLink link = new LoopbackLink();
    Lane lane = LinkMux.on(link).openLane(0, new TrafficCounters());
    lane.allowSending();
    p2pEngine.admit(1, lane, 2);

    Frame frame = new Frame();
    assertThat(link.peek(frame)).isTrue();
    assertThat(frame.round()).isEqualTo(3);
  }

  /** Else a root that gave up could reuse its tensor, and its peer finish with the new bytes. */
  @Test
  void aLenderDoesNotSayThatItHoldsUntilItsLoanHasBeenRead() {
    LoopbackLink out = new LoopbackLink();
    Link both = LoopbackLink.joining(out, new LoopbackLink());
    Link near =
        (Link)
            java.lang.reflect.Proxy.newProxyInstance(
                Link.class.getClassLoader(),
                new Class<?>[] {Link.class},
                (_, method, args) ->
                    method.getName().equals("supportsRemoteRead")
                        ? true
                        : method.invoke(both, args));
    Lane lane = LinkMux.on(near).openLane(0, new TrafficCounters());
    lane.allowSending();
    AlgorithmRunner root =
        new AlgorithmRunner(List.of(Lane.unused(), lane), 0, 0, List.of(0, 1), List.of(0L, 0L));
    Memory data = new HostMemory(Arena.ofAuto().allocate(1 << 20));
    try (Workspace workspace = new Workspace(AlgorithmRunner.SCRATCH_BYTES)) {
      workspace.begin(data, data.slice(0, 1 << 19), DType.INT8, ReduceOp.SUM, false);
      root.begin(
          Signature.divided(
              Signature.Kind.SCATTER, DType.INT8, Blocks.even(2, 1 << 19), ReduceOp.SUM, 0),
          workspace);
      IntStream.range(0, 100).forEach(_ -> root.doWork(workspace));
    }
    List<CollectiveFrameType> sent = new ArrayList<>();
    for (Frame frame = new Frame(); out.peek(frame); out.release()) {
      sent.add(CollectiveFrameType.of(frame));
    }
    assertThat(sent).containsExactly(CollectiveFrameType.EXPORT);
  }

  private static void run(Exercise exercise, Random random) {
    int size = exercise.slots();
    List<Integer> all = Ranks.where(size, _ -> true);
    int[][] outputs = new int[size][];
    BareRanks ranks = BareRanks.of(exercise, Collections.nCopies(size, 0L), random, outputs);

    int late = random.nextInt(size);
    ranks.runWithout(late);
    assertThat(ranks.receivedBytes(late))
        .as(exercise::toString)
        .isLessThanOrEqualTo((size - 1) * 16L * Frame.MAX_PAYLOAD_BYTES);
    assertThat(ranks.finish(true)).as(exercise::toString).isTrue();
    for (int rank : all) {
      assertThat(Arrays.equals(outputs[rank], exercise.expected(rank, all)))
          .as(exercise::toString)
          .isTrue();
    }
  }
}
