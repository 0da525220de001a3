package io.muster.tests.sim;

import io.muster.collectives.Blocks;
import io.muster.collectives.Signature;
import io.muster.collectives.Signature.Kind;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.elastic.Admission;
import io.muster.elastic.LossPolicy;
import io.muster.group.NodeSettings;
import io.muster.group.collective.AdmitOp;
import io.muster.group.collective.CollectiveOp;
import io.muster.group.membership.EntryMode;
import io.muster.transport.PeerAddress;
import io.muster.transport.link.SendBuffer;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.lang.foreign.Arena;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.function.IntBinaryOperator;
import java.util.function.ToLongFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Runs a large group with the default timeouts: it starts, runs checked collectives, idles, loses
 * its first host without a word, and admits the replacement. Reports what each phase costs the
 * busiest rank. Usage: {@code [RANKS..]}.
 */
public final class Scale {
  private static final long SECOND = 1000 * World.MS;
  private static final long FAILURE_TIMEOUT_NS = 10 * SECOND;
  private static final long TIMEOUT_NS = 600 * SECOND;
  private static final int IDLE_SECONDS = 10;

  /** What a TCP link allocates: one block to send from, and as much to receive into. */
  private static final int LINK_BYTES = 2 * SendBuffer.BLOCK_BYTES;

  private final World world;
  private final int size;
  private final SortedMap<Integer, SimProcess> members = new TreeMap<>();
  private final Map<String, Long> costs = new LinkedHashMap<>();

  private Scale(int size, int ranksPerHost) {
    this.size = size;
    world = new World(0, ranksPerHost, null);
    world.maxLatencyNs = World.MS;
  }

  public static void main(String[] args) {
    List<String> sizes = args.length > 0 ? List.of(args) : List.of("64", "256", "1024");
    for (int ranksPerHost : new int[] {8, 1}) {
      List<Map<String, Long>> runs =
          sizes.stream().map(size -> run(Integer.parseInt(size), ranksPerHost)).toList();
      printRow("ranks, " + ranksPerHost + " on each host", sizes.stream());
      for (String cost : runs.getFirst().keySet()) {
        printRow(cost, runs.stream().map(run -> run.get(cost)));
      }
      System.out.println();
    }
  }

  private static void printRow(String name, Stream<?> cells) {
    System.out.printf("%-44s", name);
    cells.forEach(cell -> System.out.printf("%8s", cell));
    System.out.println();
  }

  /** Returns the busiest rank's costs. Messages are those that it sends and those that it gets. */
  static Map<String, Long> run(int size, int ranksPerHost) {
    Scale scale = new Scale(size, ranksPerHost);
    try (Arena _ = scale.world.arena) {
      scale.run();
    } finally {
      for (SimProcess process : scale.world.processes.values()) {
        process.node.abort(new IllegalStateException("The simulation is over."));
      }
    }
    return scale.costs;
  }

  private void run() {
    long heapBefore = usedHeap();
    measure("messages to start", SimNetwork::allMessages, this::start);
    measureCall("all-reduce, 8 B", () -> allReduce(2));
    measureCall("all-reduce, 1 KiB", () -> allReduce(256));
    measureCall("all-reduce, 256 KiB", () -> allReduce(64 << 10));
    measureCall("reduce-scatter, 256 KiB", () -> reduceScatter((64 << 10) / size));
    measureCall("all-gather, 256 KiB", () -> allGather((64 << 10) / size));
    measureCall("barrier, one rank 1 s late", this::lateBarrier);
    long links = most(network -> network.openLinks);
    costs.put("links", links);
    costs.put("KiB of link buffers", links * LINK_BYTES / 1024);
    costs.put("KiB of heap, on average", (usedHeap() - heapBefore) / size / 1024);

    idle(IDLE_SECONDS * SECOND);
    costs.put(
        "messages in an idle second",
        count(SimNetwork::allMessages, () -> idle(IDLE_SECONDS * SECOND)) / IDLE_SECONDS);
    costs.put(
        "the same, but for the lowest rank",
        countBeyondLowest(() -> idle(IDLE_SECONDS * SECOND)) / IDLE_SECONDS);

    List<Integer> lost = Ranks.where(world.ranksPerHost, _ -> true);
    measure("messages until a silent host is dropped", SimNetwork::allMessages, () -> lose(lost));
    measure("messages to admit its replacement", SimNetwork::allMessages, () -> admit(lost));
    allReduce(4096);
    measure("messages to drop a killed rank", SimNetwork::allMessages, this::kill);
    Checker.require(world.checker.decisions() == 3, world.checker.decisions() + " decisions");
  }

  private static long usedHeap() {
    System.gc();
    return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
  }

  private void measureCall(String name, Runnable call) {
    measure("messages for " + name, network -> network.frames + network.controlMessages, call);
  }

  private void measure(String name, ToLongFunction<SimNetwork> counter, Runnable phase) {
    costs.put(name, count(counter, phase));
  }

  private long count(ToLongFunction<SimNetwork> counter, Runnable phase) {
    world.processes.values().forEach(process -> process.network.resetCounts());
    phase.run();
    return most(counter);
  }

  private long countBeyondLowest(Runnable phase) {
    SimNetwork lowest = members.firstEntry().getValue().network;
    return count(network -> network == lowest ? 0 : network.allMessages(), phase);
  }

  private long most(ToLongFunction<SimNetwork> counter) {
    return members.values().stream().map(each -> each.network).mapToLong(counter).max().orElse(0);
  }

  // The phases.

  private void start() {
    for (int rank = 0; rank < size; rank++) {
      members.put(rank, spawn(rank, size, EntryMode.FOUNDER));
    }
    byte[] directory = directory();
    for (SimProcess founder : members.values()) {
      founder.node.onFounded(new Decoder(directory).getList(PeerAddress::decode));
    }
    await(members.values(), founder -> founder.node.connecting());
  }

  private SimProcess spawn(int rank, int groupSize, EntryMode entry) {
    NodeSettings settings =
        new NodeSettings(
            rank, groupSize, entry, TIMEOUT_NS, FAILURE_TIMEOUT_NS, LossPolicy.CONTINUE);
    return new SimProcess(world, null, rank, settings);
  }

  /** Each process decodes its own copy, as it does from the rendezvous. */
  private byte[] directory() {
    return new Encoder()
        .putList(members.values(), (member, out) -> member.network.self().encode(out))
        .toByteArray();
  }

  private void idle(long durationNs) {
    long endNs = world.nowNs + durationNs;
    while (world.nowNs < endNs) {
      world.runNextEvent();
    }
  }

  private void lateBarrier() {
    SimProcess late = members.get(size / 2);
    await(
        members.values(),
        member -> {
          CollectiveOp barrier = new CollectiveOp();
          member.at(
              world.nowNs + (member == late ? SECOND : 0),
              () -> {
                member.node.group().submit(barrier);
                member.wake();
              });
          return barrier;
        });
  }

  private void lose(List<Integer> ranks) {
    ranks.forEach(rank -> members.remove(rank).vanish());
    allReduce(4096);
  }

  private void kill() {
    members.remove(size / 2).exit();
    allReduce(2);
  }

  private void admit(List<Integer> ranks) {
    byte[] directory = directory();
    List<SimProcess> all = new ArrayList<>(members.values());
    for (int rank : ranks) {
      SimProcess joiner = spawn(rank, 0, EntryMode.JOINER);
      joiner.node.onDirectory(new Decoder(directory).getList(PeerAddress::decode));
      members.put(rank, joiner);
      all.add(joiner);
    }
    await(
        all,
        process -> {
          if (!process.node.group().isMember()) {
            return process.node.join();
          }
          return submit(process, new AdmitOp(new Admission(Admission.Kind.LISTED, ranks)));
        });
  }

  // The collectives. Element i of rank r's input is (r + 1) (i + 1).

  private long sumOfFactors() {
    return members.keySet().stream().mapToLong(rank -> rank + 1).sum();
  }

  private void allReduce(int count) {
    int sum = (int) sumOfFactors();
    check(
        Signature.whole(Kind.ALL_REDUCE, DType.INT32, count, ReduceOp.SUM, Signature.NO_ROOT),
        count,
        count,
        (_, i) -> sum * (i + 1));
  }

  private void reduceScatter(int block) {
    int sum = (int) sumOfFactors();
    check(
        divided(Kind.REDUCE_SCATTER, block),
        size * block,
        block,
        (rank, i) -> sum * (rank * block + i + 1));
  }

  private void allGather(int block) {
    check(
        divided(Kind.ALL_GATHER, block),
        block,
        size * block,
        (_, i) -> (i / block + 1) * (i % block + 1));
  }

  private Signature divided(Kind kind, int block) {
    return Signature.divided(
        kind, DType.INT32, Blocks.even(size, block), ReduceOp.SUM, Signature.NO_ROOT);
  }

  private void check(Signature call, int inputCount, int outputCount, IntBinaryOperator expected) {
    List<Runnable> checks = new ArrayList<>();
    List<Integer> contributors = List.copyOf(members.keySet());
    await(
        members.values(),
        member -> {
          int rank = member.node.group().rank();
          int[] in = IntStream.range(0, inputCount).map(i -> (rank + 1) * (i + 1)).toArray();
          int[] out = inputCount == outputCount ? in : new int[outputCount];
          CollectiveOp collective = Caller.collective(call, in, out);
          checks.add(
              () -> {
                int[] wanted = new int[outputCount];
                Arrays.setAll(wanted, i -> expected.applyAsInt(rank, i));
                Checker.require(
                    Arrays.equals(out, wanted)
                        && collective.result().contributors().equals(contributors),
                    member + " got a wrong result from " + collective);
              });
          return submit(member, collective);
        });
    checks.forEach(Runnable::run);
  }

  private static Operation<?> submit(SimProcess process, Operation<?> operation) {
    process.node.group().submit(operation);
    return operation;
  }

  /** Has each process start an operation, and runs until all have succeeded. */
  private void await(Collection<SimProcess> processes, Function<SimProcess, Operation<?>> start) {
    List<? extends Operation<?>> operations = processes.stream().map(start).toList();
    processes.forEach(SimProcess::wake);
    for (Operation<?> operation : operations) {
      while (!operation.isDone()) {
        world.runNextEvent();
      }
      if (operation.failure() != null) {
        throw new AssertionError(operation + " failed", operation.failure());
      }
    }
  }
}
