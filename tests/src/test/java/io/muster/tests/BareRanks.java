package io.muster.tests;

import io.muster.collectives.AlgorithmRunner;
import io.muster.collectives.Signature;
import io.muster.core.internal.Ranks;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Lane;
import io.muster.transport.LinkMux;
import io.muster.transport.LoopbackLink;
import io.muster.transport.TrafficCounters;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.function.IntFunction;
import java.util.stream.Stream;

/** The algorithms alone, on links that hold two frames, run in a seeded order. */
final class BareRanks {
  /** One rank's call. */
  record Call(Signature signature, MemorySegment input, MemorySegment output) {}

  private final Random random;
  private final List<Rank> ranks = new ArrayList<>();

  /** Starts a collective on ranks that are on these hosts. */
  BareRanks(List<Long> hosts, Random random, IntFunction<Call> calls) {
    this.random = random;
    LoopbackLink[][] links = new LoopbackLink[hosts.size()][hosts.size()];
    Stream.of(links).forEach(row -> Arrays.setAll(row, _ -> new LoopbackLink()));
    for (int rank = 0; rank < hosts.size(); rank++) {
      ranks.add(new Rank(rank, hosts, links, calls.apply(rank)));
    }
  }

  /** Runs an exercise's calls, and puts each rank's output in the array. */
  static BareRanks of(Exercise exercise, List<Long> hosts, Random random, int[][] outputs) {
    return new BareRanks(
        hosts,
        random,
        rank -> {
          int[] input = exercise.input(rank);
          outputs[rank] = exercise.output(rank, input);
          return new Call(
              exercise.signature(rank),
              MemorySegment.ofArray(input),
              MemorySegment.ofArray(outputs[rank]));
        });
  }

  /** Runs until nothing moves. The late rank only empties its links. */
  void runWithout(int late) {
    run(late, true);
  }

  private void run(int late, boolean stashes) {
    for (int idle = 0; idle < 50 * ranks.size() + 200; ) {
      int chosen = random.nextInt(ranks.size());
      Rank rank = ranks.get(chosen);
      int work = 0;
      for (int cycles = chosen == late ? 0 : 1 + random.nextInt(4); cycles > 0; cycles--) {
        work += rank.collectives.doWork(rank.workspace);
      }
      if (work == 0 && idle > 20 && stashes) { // As a node does before it sleeps.
        work = rank.muxes.stream().mapToInt(LinkMux::drain).sum();
      }
      idle = work > 0 ? 0 : idle + 1;
    }
  }

  /** Runs all, with or without help from their stashes, and returns whether they finished. */
  boolean finish(boolean stashes) {
    run(-1, stashes);
    ranks.forEach(rank -> rank.workspace.close());
    return ranks.stream().allMatch(rank -> rank.collectives.isDone());
  }

  long receivedBytes(int rank) {
    return ranks.get(rank).near.receivedBytes() + ranks.get(rank).far.receivedBytes();
  }

  long bytesBetweenHosts() {
    return ranks.stream().mapToLong(rank -> rank.far.sentBytes()).sum();
  }

  private static final class Rank {
    final TrafficCounters near = new TrafficCounters();
    final TrafficCounters far = new TrafficCounters();
    final List<LinkMux> muxes = new ArrayList<>();
    final Workspace workspace = new Workspace(AlgorithmRunner.SCRATCH_BYTES);
    final AlgorithmRunner collectives;

    Rank(int rank, List<Long> hosts, LoopbackLink[][] links, Call call) {
      List<Lane> lanes = new ArrayList<>();
      for (int peer = 0; peer < hosts.size(); peer++) {
        muxes.add(LinkMux.on(LoopbackLink.joining(links[rank][peer], links[peer][rank])));
        lanes.add(
            muxes.getLast().openLane(0, hosts.get(peer).equals(hosts.get(rank)) ? near : far));
        lanes.getLast().allowSending();
      }
      Memory in = new HostMemory(call.input);
      Memory out = call.input.equals(call.output) ? in : new HostMemory(call.output);
      workspace.begin(in, out, call.signature.dtype(), call.signature.op(), in == out);
      collectives =
          new AlgorithmRunner(lanes, rank, 0, Ranks.where(hosts.size(), _ -> true), hosts);
      collectives.begin(call.signature, workspace);
    }
  }
}
