package io.muster.tests.sim;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.PriorityQueue;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.function.Consumer;

/** The simulated clock, the order of events, and what the network does to packets. */
final class World {
  static final long MS = 1_000_000;
  static final long FAILURE_TIMEOUT_NS = 250 * MS;
  static final long TIMEOUT_NS = 6 * FAILURE_TIMEOUT_NS;

  /** Packets from one set of hosts to another are held up until it ends. Sets are bit masks. */
  record Partition(int from, int to, long startNs, long endNs) {}

  private record Event(long atNs, long order, Runnable action) implements Comparable<Event> {
    @Override
    public int compareTo(Event other) {
      return atNs != other.atNs ? Long.compare(atNs, other.atNs) : Long.compare(order, other.order);
    }
  }

  final Random random;
  final Map<Long, SimProcess> processes = new LinkedHashMap<>();
  final List<Partition> partitions = new ArrayList<>();
  final Checker checker = new Checker(() -> this.nowNs);
  final Arena arena = Arena.ofConfined();
  final NavigableMap<Long, MemorySegment> nativeMemory = new TreeMap<>();

  final StringBuilder trace;

  /**
   * How many ranks share a host, as the algorithms see it. Faults still strike ranks one by one.
   */
  final int ranksPerHost;

  long nowNs;
  long maxLatencyNs;
  boolean stallsVotes;

  /** Whether the job has mostly large tensors, and the ranks of a host map each other's heaps. */
  boolean usesSharedHeaps;

  /** Whether the data links are the production TCP links, whose connections can be reset. */
  boolean usesStreams;

  /** Whether the group has 20 to 30 ranks, and not 2 to 9. */
  boolean isLarge;

  /** Whether an idle rank empties its links. A real one does so only after a millisecond. */
  boolean drains = true;

  /** Whether each control message is preceded by a truncated copy of itself. */
  boolean addsTruncatedMessages;

  Consumer<byte[]> onMessage = _ -> {};

  private final PriorityQueue<Event> events = new PriorityQueue<>();
  private long order;

  World(long seed, int ranksPerHost, StringBuilder trace) {
    random = new Random(new SplittableRandom(seed).nextLong());
    this.trace = trace;
    this.ranksPerHost = ranksPerHost;
  }

  void at(long atNs, Runnable action) {
    events.add(new Event(Math.max(atNs, nowNs), order++, action));
  }

  void runNextEvent() {
    Event next = events.remove();
    nowNs = next.atNs;
    next.action.run();
  }

  /** Returns when a packet that is sent now arrives. Most are quick, and a few take much longer. */
  long arrivalNs(SimProcess from, SimProcess to, long notBeforeNs) {
    long atNs =
        Math.max(
            notBeforeNs,
            nowNs + 1 + random.nextLong(random.nextInt(8) == 0 ? maxLatencyNs : MS / 5));
    for (Partition partition : partitions) {
      if (((partition.from >> from.host) & (partition.to >> to.host) & 1) != 0
          && atNs >= partition.startNs
          && atNs < partition.endNs) {
        atNs = partition.endNs;
      }
    }
    return atNs;
  }

  /** Returns a copy that other processes can read remotely. */
  MemorySegment toNative(int[] values) {
    MemorySegment copy = arena.allocateFrom(ValueLayout.JAVA_INT, values);
    nativeMemory.put(copy.address(), copy);
    return copy;
  }

  boolean oneIn(int chances) {
    return random.nextInt(chances) == 0;
  }

  void log(Object who, Object what) {
    if (trace != null) {
      trace.append("%9.3f %s: %s%n".formatted(nowNs / 1e6, who, what));
    }
  }
}
