package io.muster.collectives;

import io.muster.core.internal.Ranks;
import io.muster.core.memory.BufferPool;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.PrivateRegion;
import io.muster.core.memory.SharedHeap;
import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.Link;
import io.muster.transport.LinkMux;
import io.muster.transport.LoopbackLink;
import io.muster.transport.MappedHeaps;
import io.muster.transport.RemoteKey;
import io.muster.transport.RemoteMemory;
import io.muster.transport.TrafficCounters;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.IntFunction;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * The algorithms alone: ranks in one thread, on links that hold two frames, run in a seeded order.
 * It records every frame that is sent.
 */
final class BareRanks implements AutoCloseable {
  /** One rank's call. It is in place if the input is the output. */
  record Call(Signature signature, MemorySegment input, MemorySegment output) {}

  /** A frame that was sent. */
  record Sent(int from, int to, CollectiveFrameType type, int length, boolean holdsData) {}

  /** The frames of the current collective. */
  final List<Sent> sent = new ArrayList<>();

  /**
   * Whether ranks have room in their shared heaps, and map each other's. It must be set before the
   * first call.
   */
  boolean sharesMemory;

  /** A rank that cannot map its peers' shared heaps, or -1. */
  int cannotMap = -1;

  /** Whether the tensors of calls are moved to the shared heaps while they run. */
  boolean sharesTensors;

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
      rank.end();
      rank.workspace.shareUndoCopies(sharesMemory);
      Memory in = rank.memoryOf(call.input);
      Memory out = call.input == call.output ? in : rank.memoryOf(call.output);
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
    ranks.forEach(Rank::copyBack);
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

  /** Returns the bytes of tensors that have crossed the links in frames that pass a test. */
  long dataBytes(Predicate<Sent> test) {
    return sent.stream().filter(Sent::holdsData).filter(test).mapToLong(Sent::length).sum();
  }

  /** Returns whether a frame for a rank is still in one of its links. */
  boolean hasFramesInLinks(int rank) {
    return ranks.get(rank).links.stream().anyMatch(link -> link.peek(new Frame()));
  }

  @Override
  public void close() {
    for (Rank rank : ranks) {
      rank.end();
      rank.runner.close();
      rank.workspace.close();
      rank.heap.close();
    }
  }

  private final class Rank implements SharedHeap.Pages {
    final PrivateRegion region = new PrivateRegion(64 << 20, 64);
    final SharedHeap heap = new SharedHeap(this, 0);
    final Map<HostMemory, MemorySegment> sharedTensors = new HashMap<>();

    final TrafficCounters traffic = new TrafficCounters();
    final List<Link> links = new ArrayList<>();
    final List<LinkMux> muxes = new ArrayList<>();
    final Workspace workspace =
        new Workspace(new BufferPool(), heap, AlgorithmRunner.SCRATCH_BYTES);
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

    Memory memoryOf(MemorySegment tensor) {
      if (!sharesTensors || tensor.byteSize() == 0) {
        return new HostMemory(tensor);
      }
      HostMemory block = heap.allocate(tensor.byteSize());
      block.segment().copyFrom(tensor);
      sharedTensors.put(block, tensor);
      return block.slice(0, tensor.byteSize());
    }

    void copyBack() {
      sharedTensors.forEach(
          (block, tensor) -> tensor.copyFrom(block.segment().asSlice(0, tensor.byteSize())));
    }

    void end() {
      workspace.end();
      if (!runner.isSinglePhase()) {
        runner.retainResult(new Span());
      }
      sharedTensors.keySet().forEach(heap::free);
      sharedTensors.clear();
    }

    @Override
    public MemorySegment open() {
      return sharesMemory ? region.segment() : null;
    }

    @Override
    public boolean commit(long offset, long length) {
      return true;
    }

    @Override
    public boolean release(long offset, long length) {
      return true;
    }

    @Override
    public MemorySegment map(long offset, long length, Arena arena) {
      return null;
    }

    @Override
    public void close() {
      region.close();
    }
  }

  private final class RecordingLink implements Link, RemoteMemory {
    private final int from;
    private final int to;
    private final LoopbackLink out;
    private final LoopbackLink in;
    private Frame claimed = new Frame();
    private boolean refused;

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
      CollectiveFrameType type = CollectiveFrameType.of(claimed);
      sent.add(new Sent(from, to, type, claimed.length(), claimed.detail() == 0));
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
    public RemoteMemory remoteMemory(Kind kind) {
      if (kind == Kind.CROSS_MEMORY) {
        return this;
      }
      return sharesMemory && hosts.get(from).equals(hosts.get(to))
          ? new MappedHeaps(
              to == cannotMap ? SharedHeap.NONE : ranks.get(from).heap,
              from == cannotMap ? MemorySegment.NULL : ranks.get(to).region.segment().asReadOnly())
          : RemoteMemory.NONE;
    }

    @Override
    public boolean canExport(Memory source) {
      return remoteReads >= 0 && !refused && source.segment().isNative();
    }

    @Override
    public void startExport(Memory source, long offset, long length, RemoteKey key) {
      key.set(Kind.CROSS_MEMORY, length, source.address() + offset);
    }

    @Override
    public void onRefused() {
      refused = true;
    }

    @Override
    @SuppressWarnings("restricted")
    public boolean startRead(RemoteKey key, long skip, Memory target, long offset, int length) {
      if (remoteReads <= 0) {
        return false;
      }
      remoteReads--;
      target.write(
          offset,
          new Span()
              .point(MemorySegment.ofAddress(key.word(0) + skip).reinterpret(length), 0, length));
      return true;
    }
  }
}
