package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.CONTRIBUTION;
import static io.muster.collectives.CollectiveFrameType.RESULT;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.internal.Ranks;
import io.muster.core.memory.BufferPool;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.PrivateRegion;
import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.Link;
import io.muster.transport.LinkMux;
import io.muster.transport.LoopbackLink;
import io.muster.transport.SharedBuffer;
import io.muster.transport.TrafficCounters;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.IntFunction;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The algorithms alone: ranks in one thread, on links that hold two frames, run in a seeded order.
 * It records every frame that is sent.
 */
final class BareRanks implements AutoCloseable {
  /** One rank's call. It is in place if the input is the output. */
  record Call(Signature signature, MemorySegment input, MemorySegment output) {}

  /** A frame that was sent. */
  record Sent(int from, int to, CollectiveFrameType type, int length) {}

  /** The frames of the current collective. */
  final List<Sent> sent = new ArrayList<>();

  /** The shared buffers that ranks have made. A buffer's id is its index. */
  final List<PrivateRegion> sharedBuffers = new ArrayList<>();

  /** How many mappings of those are open, the owners' included. */
  int openMappings;

  /** A rank that cannot map its peers' shared buffers, or -1. */
  int cannotMap = -1;

  /** How many more remote reads succeed. While it is negative, links do not offer them. */
  int remoteReads = -1;

  /** Whether links ask for wide windows. */
  boolean highLatency;

  private final List<Long> hosts;
  private final Random random;
  private final List<Rank> ranks = new ArrayList<>();
  private long sequence;

  /** Creates ranks on these hosts, with a {@link Tuning} that has these settings. */
  BareRanks(List<Long> hosts, String tuning, long seed) {
    this(hosts, Ranks.where(hosts.size(), _ -> true), tuning, seed);
  }

  /** Creates ranks that fill only some slots. */
  BareRanks(List<Long> hosts, List<Integer> slots, String tuning, long seed) {
    this.hosts = hosts;
    random = new Random(seed);
    LoopbackLink[][] wires = new LoopbackLink[hosts.size()][hosts.size()];
    Stream.of(wires).forEach(row -> Arrays.setAll(row, _ -> new LoopbackLink(new BufferPool())));
    for (int rank = 0; rank < hosts.size(); rank++) {
      ranks.add(new Rank(rank, wires, slots, Tuning.parse(tuning)));
    }
  }

  static List<Long> oneHost(int size) {
    return Collections.nCopies(size, 0L);
  }

  /** Ends the last collective on every rank, and starts another. */
  void begin(IntFunction<Call> calls) {
    sent.clear();
    sequence++;
    for (int index = 0; index < ranks.size(); index++) {
      Rank rank = ranks.get(index);
      Call call = calls.apply(index);
      Memory in = new HostMemory(call.input);
      Memory out = call.input == call.output ? in : new HostMemory(call.output);
      rank.workspace.end();
      rank.workspace.begin(in, out, call.signature.dtype(), call.signature.op(), in == out);
      rank.runner.advanceTo(sequence, call.signature.fingerprint());
      rank.runner.begin(call.signature, rank.workspace);
    }
  }

  /** Runs until nothing moves. The late rank only drains its links into its unexpected queues. */
  void runWithout(int late) {
    run(late, true);
  }

  /**
   * Runs all until nothing moves, and returns whether they have finished.
   *
   * @param drains whether an idle rank drains its links, as a node does before it sleeps
   */
  boolean finish(boolean drains) {
    run(-1, drains);
    return ranks.stream().allMatch(rank -> rank.runner.isDone());
  }

  private void run(int late, boolean drains) {
    for (int idle = 0; idle < 50 * ranks.size() + 200; ) {
      int chosen = random.nextInt(ranks.size());
      Rank rank = ranks.get(chosen);
      int work = 0;
      for (int cycles = chosen == late ? 0 : 1 + random.nextInt(4); cycles > 0; cycles--) {
        work += rank.runner.doWork(rank.workspace);
      }
      if (work == 0 && idle > 20 && drains) {
        work = rank.muxes.stream().mapToInt(LinkMux::drain).sum();
      }
      idle = work > 0 ? 0 : idle + 1;
    }
  }

  AlgorithmRunner runner(int rank) {
    return ranks.get(rank).runner;
  }

  Workspace workspace(int rank) {
    return ranks.get(rank).workspace;
  }

  /** Returns what a rank has counted as sent and received so far, by reference too. */
  TrafficCounters traffic(int rank) {
    return ranks.get(rank).traffic;
  }

  long frames(int from, CollectiveFrameType type) {
    return sent.stream().filter(frame -> frame.from == from && frame.type == type).count();
  }

  /** Returns the payload of the contributions and results that pass a test. */
  long dataBytes(Predicate<Sent> test) {
    return sent.stream()
        .filter(frame -> frame.type == CONTRIBUTION || frame.type == RESULT)
        .filter(test)
        .mapToLong(Sent::length)
        .sum();
  }

  /** Returns whether a frame for a rank is still in one of its links. */
  boolean hasFramesInLinks(int rank) {
    return ranks.get(rank).links.stream().anyMatch(link -> link.peek(new Frame()));
  }

  @Override
  public void close() {
    for (Rank rank : ranks) {
      rank.workspace.end();
      rank.runner.close();
      rank.workspace.close();
    }
    sharedBuffers.forEach(PrivateRegion::close);
    assertThat(openMappings).as("open mappings of shared buffers").isZero();
  }

  private final class Rank {
    final TrafficCounters traffic = new TrafficCounters();
    final List<Link> links = new ArrayList<>();
    final List<LinkMux> muxes = new ArrayList<>();
    final Workspace workspace = new Workspace(new BufferPool(), AlgorithmRunner.SCRATCH_BYTES);
    final AlgorithmRunner runner;

    Rank(int rank, LoopbackLink[][] wires, List<Integer> slots, Tuning tuning) {
      List<Lane> lanes = new ArrayList<>();
      for (int peer = 0; peer < hosts.size(); peer++) {
        links.add(new RecordingLink(rank, peer, wires[rank][peer], wires[peer][rank]));
        muxes.add(LinkMux.on(links.getLast()));
        lanes.add(muxes.getLast().openLane(0, traffic, new BufferPool()));
        lanes.getLast().allowSending();
      }
      runner =
          new AlgorithmRunner(
              new ChunkChannel(lanes, rank, 0), slots, hosts, new BufferPool(), tuning);
    }
  }

  private final class RecordingLink implements Link, SharedBuffer.Factory {
    private final int from;
    private final int to;
    private final LoopbackLink out;
    private final LoopbackLink in;
    private Frame claimed = new Frame();

    RecordingLink(int from, int to, LoopbackLink out, LoopbackLink in) {
      this.from = from;
      this.to = to;
      this.out = out;
      this.in = in;
    }

    @Override
    public boolean claim(int payloadBytes, Frame frame) {
      claimed = frame;
      return out.claim(payloadBytes, frame);
    }

    @Override
    public void commit() {
      sent.add(new Sent(from, to, CollectiveFrameType.of(claimed), claimed.length()));
      out.commit();
    }

    @Override
    public boolean peek(Frame frame) {
      return in.peek(frame);
    }

    @Override
    public void release() {
      in.release();
    }

    @Override
    public boolean flush() {
      return true;
    }

    @Override
    public boolean isHighLatency() {
      return highLatency;
    }

    @Override
    public boolean supportsRemoteRead() {
      return remoteReads >= 0;
    }

    @Override
    @SuppressWarnings("restricted")
    public boolean readRemote(long address, Span target) {
      if (remoteReads <= 0) {
        return false;
      }
      remoteReads--;
      target.copyFrom(MemorySegment.ofAddress(address).reinterpret(target.length()), 0);
      return true;
    }

    @Override
    public SharedBuffer.@Nullable Factory sharedBufferFactory() {
      return hosts.get(from).equals(hosts.get(to)) ? this : null;
    }

    @Override
    public boolean hasRoom(long bytes, long freedBytes) {
      return true;
    }

    @Override
    public SharedBuffer create(long capacity) {
      sharedBuffers.add(new PrivateRegion(capacity, 64));
      return new Mapping(sharedBuffers.size() - 1, sharedBuffers.getLast().segment());
    }

    @Override
    public @Nullable SharedBuffer map(long id, long maxBytes) {
      MemorySegment memory = sharedBuffers.get((int) id).segment().asReadOnly();
      return from == cannotMap ? null : new Mapping(id, memory);
    }
  }

  private final class Mapping implements SharedBuffer {
    private final long id;
    private final MemorySegment memory;
    private long committedBytes;

    Mapping(long id, MemorySegment memory) {
      this.id = id;
      this.memory = memory;
      openMappings++;
    }

    @Override
    public long id() {
      return id;
    }

    @Override
    public MemorySegment memory() {
      return memory;
    }

    @Override
    public long committedBytes() {
      return committedBytes;
    }

    @Override
    public boolean commit(long bytes) {
      committedBytes = Math.max(committedBytes, bytes);
      return true;
    }

    @Override
    public void unlink() {}

    @Override
    public void close() {
      openMappings--;
    }
  }
}
