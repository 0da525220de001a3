package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.collectives.AlgorithmRunner;
import io.muster.collectives.CollectiveFrameType;
import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.BufferPool;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.SharedHeap;
import io.muster.core.workspace.Workspace;
import io.muster.p2p.P2pEngine;
import io.muster.p2p.Transfer;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.Link;
import io.muster.transport.LinkMux;
import io.muster.transport.LoopbackLink;
import io.muster.transport.TrafficCounters;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.HashSet;
import java.util.List;
import java.util.Random;
import java.util.Set;
import org.junit.jupiter.api.Test;

/** Arbitrary frames, against a p2p engine and an algorithm that are both at work. */
class FrameFuzzTest {
  private static final int COUNT = 40_000;

  /** Covers every type of both classes of frame, and at least one unknown type of each. */
  private static final int TYPE_CODES = 13;

  private static final int PUSHED_BIT = 0x80;

  @Test
  void aFrameIsUsedOrBreaksItsLinkWithAReason() {
    Set<String> faults = new HashSet<>();
    try (Workspace workspace =
        new Workspace(new BufferPool(), SharedHeap.NONE, AlgorithmRunner.SCRATCH_BYTES)) {
      for (int seed = 0; seed < 3000; seed++) {
        try {
          faults.add(
              String.valueOf(faultOf(new Random(seed), workspace)).replaceAll("-?\\d+", "N"));
        } catch (RuntimeException | AssertionError e) {
          throw new AssertionError("Seed " + seed, e);
        }
      }
    }
    assertThat(faults)
        .hasSizeGreaterThan(10)
        .contains("unknown frame type N", "unknown dtype N", "a malformed reference of N bytes");
  }

  private static String faultOf(Random random, Workspace workspace) {
    LoopbackLink in = new LoopbackLink(new BufferPool());
    LoopbackLink out = new LoopbackLink(new BufferPool());
    LinkMux mux = LinkMux.on(LoopbackLink.joining(out, in));
    Lane lane = mux.openLane(0, new TrafficCounters(), new BufferPool());
    lane.allowSending();
    P2pEngine p2pEngine = new P2pEngine(0, 0, SharedHeap.NONE);
    p2pEngine.growTo(2);
    p2pEngine.admit(0, Lane.unused(), 2);
    p2pEngine.admit(1, lane, 2);
    p2pEngine.post(
        new Transfer().set(false, memory(new int[random.nextInt(COUNT)]), DType.INT32, 1, 0));
    p2pEngine.post(
        new Transfer().set(true, memory(new int[random.nextInt(COUNT)]), DType.INT32, 1, 0));

    Exercise exercise = Exercise.random(random, 2, random.nextBoolean() ? 2 : COUNT);
    int[] input = exercise.input(0);
    Signature signature = exercise.signature(0);
    workspace.begin(
        memory(input), memory(exercise.output(0, input.clone())), DType.INT32, ReduceOp.SUM, false);
    AlgorithmRunner collectives =
        new AlgorithmRunner(
            List.of(Lane.unused(), lane), 0, 0, List.of(0, 1), List.of(0L, 0L), new BufferPool());
    collectives.begin(signature, workspace);

    for (int counter = 0;
        counter < 12 && mux.fault() == null && write(in, counter, random);
        counter++) {
      long before = Fuzz.allocatedBytes();
      for (int cycle = 0; cycle < 3; cycle++) {
        var _ = collectives.doWork(workspace) + p2pEngine.doWork(true) + mux.drain();
        for (Frame sent = new Frame(); out.peek(sent); ) {
          out.release();
        }
      }
      assertThat(Fuzz.allocatedBytes() - before).isLessThan(Fuzz.MAX_ALLOCATED_BYTES);
    }
    workspace.end();
    return mux.fault();
  }

  private static Memory memory(int[] values) {
    return new HostMemory(MemorySegment.ofArray(values));
  }

  /** Writes a frame that is mostly right, so that it gets past the first checks. */
  private static boolean write(Link link, int counter, Random random) {
    int[] lengths = {
      0, 0, 4, 8, 8, 8, 16, Frame.MAX_PAYLOAD_BYTES, random.nextInt(Frame.MAX_PAYLOAD_BYTES)
    };
    Frame frame = new Frame();
    if (!link.claim(lengths[random.nextInt(lengths.length)], frame)) {
      return false;
    }
    ByteBuffer bytes =
        frame
            .segment()
            .asSlice(frame.offset() - Frame.HEADER_BYTES, Frame.footprint(frame.length()))
            .asByteBuffer()
            .order(ByteOrder.LITTLE_ENDIAN);
    bytes.put((byte) typeByte(random));
    bytes.put(
        (byte)
            (random.nextInt(3) > 0
                ? DType.INT32.ordinal()
                : random.nextInt(random.nextBoolean() ? 2 : DType.values().length + 2)));
    bytes.putShort((short) (random.nextInt(40) > 0 ? frame.length() : -1));
    bytes
        .putInt(counter + (int) rarely(random))
        .putLong(rarely(random))
        .putInt((int) rarely(random));
    bytes
        .putInt(random.nextBoolean() ? 0 : (int) Fuzz.edge(random))
        .putLong(random.nextBoolean() ? 0 : Fuzz.edge(random));
    for (int i = 0; i < 2 && bytes.hasRemaining(); i++) {
      bytes.putLong(Fuzz.edge(random));
    }
    link.commit();
    return true;
  }

  /** Favours contributions, which most algorithms wait for first. */
  private static int typeByte(Random random) {
    return random.nextInt(4) == 0
        ? CollectiveFrameType.CONTRIBUTION.ordinal()
        : random.nextInt(TYPE_CODES) | (random.nextBoolean() ? PUSHED_BIT : 0);
  }

  private static long rarely(Random random) {
    return random.nextInt(40) > 0 ? 0 : Fuzz.edge(random);
  }
}
