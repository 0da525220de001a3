package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.collectives.Collectives;
import io.muster.collectives.Peers;
import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.internal.Ranks;
import io.muster.core.memory.Device;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.FrameType;
import io.muster.transport.Lane;
import io.muster.transport.Link;
import io.muster.transport.MemoryLink;
import io.muster.transport.Port;
import io.muster.transport.Traffic;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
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

  /** Else a root that gave up could reuse its tensor, and its peer finish with the new bytes. */
  @Test
  void aLenderDoesNotSayThatItHoldsUntilItsLoanHasBeenRead() {
    MemoryLink out = new MemoryLink();
    Link both = MemoryLink.joining(out, new MemoryLink());
    Link near =
        (Link)
            java.lang.reflect.Proxy.newProxyInstance(
                Link.class.getClassLoader(),
                new Class<?>[] {Link.class},
                (_, method, args) ->
                    method.getName().equals("isNear") ? true : method.invoke(both, args));
    Lane lane = Port.on(near).openLane(0, new Traffic());
    lane.clearToSend();
    Collectives root =
        new Collectives(new Peers(List.of(Lane.unused(), lane), 0, 0), List.of(0, 1));
    Memory data = new HostMemory(Arena.ofAuto().allocate(1 << 20));
    try (Workspace workspace = Device.HOST.newWorkspace(Frame.MAX_PAYLOAD_BYTES)) {
      workspace.begin(data, data, DType.INT8, ReduceOp.SUM, true);
      root.begin(Signature.whole(Signature.Kind.BROADCAST, DType.INT8, 1 << 20, ReduceOp.SUM, 0));
      IntStream.range(0, 10).forEach(_ -> root.doWork(workspace));
    }
    List<FrameType> sent = new ArrayList<>();
    for (Frame frame = new Frame(); out.peek(frame); out.release()) {
      sent.add(frame.type());
    }
    assertThat(sent).containsExactly(FrameType.LOAN);
  }

  private static void run(Exercise exercise, Random random) {
    int size = exercise.slots();
    List<Integer> all = Ranks.where(size, _ -> true);
    MemoryLink[][] links = new MemoryLink[size][size];
    Stream.of(links).forEach(row -> Arrays.setAll(row, _ -> new MemoryLink()));
    List<Rank> ranks = all.stream().map(rank -> new Rank(exercise, rank, all, links)).toList();

    Rank late = ranks.get(random.nextInt(size));
    runUntilStill(ranks, late, random);
    assertThat(late.traffic.receivedBytes())
        .as(exercise::toString)
        .isLessThanOrEqualTo((size - 1) * 16L * Frame.MAX_PAYLOAD_BYTES);
    runUntilStill(ranks, null, random);
    for (int rank : all) {
      ranks.get(rank).workspace.close();
      assertThat(ranks.get(rank).collectives.isDone()).as(exercise::toString).isTrue();
      assertThat(Arrays.equals(ranks.get(rank).output, exercise.expected(rank, all)))
          .as(exercise::toString)
          .isTrue();
    }
  }

  private static void runUntilStill(List<Rank> ranks, Rank late, Random random) {
    for (int idle = 0; idle < 200; ) {
      Rank rank = ranks.get(random.nextInt(ranks.size()));
      int work = 0;
      for (int cycles = rank == late ? 0 : 1 + random.nextInt(4); cycles > 0; cycles--) {
        work += rank.collectives.doWork(rank.workspace);
      }
      if (work == 0 && idle > 20) { // As a node does before it sleeps.
        work = rank.ports.stream().mapToInt(Port::empty).sum();
      }
      idle = work > 0 ? 0 : idle + 1;
    }
  }

  private static final class Rank {
    final Traffic traffic = new Traffic();
    final List<Port> ports;
    final Workspace workspace = Device.HOST.newWorkspace(Frame.MAX_PAYLOAD_BYTES);
    final Collectives collectives;
    final int[] output;

    Rank(Exercise exercise, int rank, List<Integer> all, MemoryLink[][] links) {
      ports =
          all.stream()
              .map(peer -> Port.on(MemoryLink.joining(links[rank][peer], links[peer][rank])))
              .toList();
      List<Lane> lanes = ports.stream().map(port -> port.openLane(0, traffic)).toList();
      lanes.forEach(Lane::clearToSend);
      int[] input = exercise.input(rank);
      output = exercise.output(rank, input);
      Memory in = new HostMemory(MemorySegment.ofArray(input));
      Memory out = input == output ? in : new HostMemory(MemorySegment.ofArray(output));
      workspace.begin(in, out, DType.INT32, ReduceOp.SUM, in == out);
      collectives = new Collectives(new Peers(lanes, rank, 0), all);
      collectives.begin(exercise.signature(rank));
    }
  }
}
