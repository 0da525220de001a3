package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.PREPARED;
import static java.util.stream.Collectors.toSet;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.muster.collectives.AlgorithmSelector.MemoryKind;
import io.muster.collectives.AlgorithmSelector.Topology;
import io.muster.collectives.Signature.Kind;
import io.muster.core.internal.Ranks;
import io.muster.transport.Frame;
import io.muster.transport.chunk.TransferOptions;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Each algorithm on the host, forced, on every collective that it can run. The sizes lie either
 * side of where its chunks change. The bytes that a rank sends must be those that its comment says.
 */
class AlgorithmsTest {
  private static final int FRAME = Frame.MAX_PAYLOAD_BYTES;

  /** Checks what was sent in a collective that has finished. */
  private interface TrafficCheck {
    void check(BareRanks ranks, IntCollective collective, int size);
  }

  /** Returns the kinds of collective that it has run. */
  private static Set<Kind> runAll(
      AlgorithmId algorithm, List<Long> hosts, List<Integer> edgeBytes, TrafficCheck traffic) {
    int size = hosts.size();
    List<Integer> counts = new ArrayList<>(List.of(0, 1));
    edgeBytes.forEach(bytes -> counts.addAll(List.of(bytes / 4 - 1, bytes / 4, bytes / 4 + 1)));
    // Slot 1 is empty.
    List<Integer> slots = Ranks.where(size + 1, slot -> slot != 1);
    Topology topology = new Topology(slots, Set.copyOf(hosts).size());
    Set<Kind> kinds = EnumSet.noneOf(Kind.class);
    try (BareRanks ranks = new BareRanks(hosts, slots, "algorithm=" + algorithm, size)) {
      int seed = 0;
      for (Kind kind : Kind.values()) {
        for (int count : counts) {
          Signature even =
              new IntCollective(kind, slots, Math.min(count, 2 * FRAME), false, 0)
                  .call(0)
                  .signature();
          if (!AlgorithmSelector.canRun(algorithm, even, topology, MemoryKind.HOST)) {
            continue;
          }
          IntCollective collective = new IntCollective(kind, slots, count, ++seed % 4 == 0, seed);
          if (AlgorithmSelector.canRun(
              algorithm, collective.call(0).signature(), topology, MemoryKind.HOST)) {
            ranks.highLatency = seed % 2 == 0;
            ranks.sharesMemory = algorithm.name().startsWith("STAGED");
            collective.run(ranks);
            traffic.check(ranks, collective, size);
            assertThat(IntStream.range(0, size).filter(ranks::hasFramesInLinks))
                .as("ranks with unread frames after %s", collective)
                .isEmpty();
            collective.checkUndo(ranks);
            kinds.add(kind);
          }
        }
      }
    }
    return kinds;
  }

  private static void expectSent(
      BareRanks ranks, IntCollective collective, int size, IntToLongFunction bytes) {
    assertThat(
            IntStream.range(0, size)
                .mapToObj(rank -> ranks.dataBytes(frame -> frame.from() == rank)))
        .as("bytes sent in %s", collective)
        .containsExactlyElementsOf(IntStream.range(0, size).mapToObj(bytes::applyAsLong).toList());
  }

  /** Expects each rank to send each other exactly what that one's output depends on. */
  private static void expectDirect(BareRanks ranks, IntCollective collective, int size) {
    expectSent(
        ranks,
        collective,
        size,
        from ->
            IntStream.range(0, size)
                .filter(to -> to != from)
                .mapToLong(to -> collective.bytes(from, to))
                .sum());
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3, 9})
  void oneShotSendsItsInputToAllInOneFrameAndSkipsTheCommitBarrier(int size) {
    Set<Kind> kinds =
        runAll(
            AlgorithmId.ONE_SHOT,
            BareRanks.oneHost(size),
            List.of(64, FRAME),
            (ranks, collective, _) -> {
              expectDirect(ranks, collective, size);
              assertThat(ranks.sent).hasSize(size * (size - 1));
            });
    assertThat(kinds).containsExactly(Kind.ALL_REDUCE);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 8, 9, 19})
  void smallAllGatherBringsEachInputToEachRankOnce(int size) {
    List<Integer> edges = List.of(FRAME / size, FRAME / size / (size + 1));
    Set<Kind> kinds =
        runAll(
            AlgorithmId.SMALL_ALL_GATHER,
            BareRanks.oneHost(size),
            edges,
            (ranks, collective, _) -> {
              long all = IntStream.range(0, size).mapToLong(collective::inputBytes).sum();
              for (int rank : Ranks.where(size, _ -> true)) {
                assertThat(ranks.dataBytes(frame -> frame.to() == rank))
                    .as("%s", collective)
                    .isEqualTo(all - collective.inputBytes(rank));
                assertThat(ranks.frames(rank, PREPARED)).isZero();
              }
            });
    assertThat(kinds)
        .isEqualTo(EnumSet.complementOf(EnumSet.of(Kind.BARRIER, Kind.UNEVEN_ALL_TO_ALL)));
  }

  @ParameterizedTest
  @CsvSource({"1, 0", "2, 1", "8, 7", "9, 8", "17, 9", "64, 14", "65, 15"})
  void theBarrierSendsUpToSevenFramesForEachPowerOfEight(int size, int frames) {
    try (BareRanks ranks = new BareRanks(BareRanks.oneHost(size), "", size)) {
      ranks.begin(new IntCollective(Kind.BARRIER, size, 0, 0)::call);
      ranks.runWithout(size / 2);
      assertThat(Ranks.where(size, rank -> size > 1 && ranks.runner(rank).isDone()))
          .as("ranks that passed a barrier without rank %d", size / 2)
          .isEmpty();
      assertThat(ranks.finish(false)).isTrue();
      assertThat(ranks.sent).hasSize(size * frames).allMatch(frame -> frame.type() == PREPARED);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3, 5})
  void directReductionSendsEachRankWhatItsOutputDependsOn(int size) {
    List<Integer> edges =
        List.of(DirectReduction.MIN_CHUNK_BYTES, FRAME, ChunkChannel.MAX_WINDOW_BYTES);
    assertThat(
            runAll(
                AlgorithmId.DIRECT_REDUCTION,
                BareRanks.oneHost(size),
                edges,
                AlgorithmsTest::expectDirect))
        .containsExactly(
            Kind.ALL_REDUCE, Kind.REDUCE, Kind.REDUCE_SCATTER, Kind.SCAN, Kind.EXCLUSIVE_SCAN);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3, 9})
  void theChainScanSendsTheTensorOnceToTheNextRank(int size) {
    List<Integer> edges =
        List.of(ReduceScatterAllGather.MIN_CHUNK_BYTES, FRAME, ChunkChannel.MAX_WINDOW_BYTES);
    Set<Kind> kinds =
        runAll(
            AlgorithmId.CHAIN_SCAN,
            BareRanks.oneHost(size),
            edges,
            (ranks, collective, _) ->
                expectSent(
                    ranks,
                    collective,
                    size,
                    rank -> rank < size - 1 ? collective.inputBytes(0) : 0));
    assertThat(kinds).containsExactly(Kind.SCAN, Kind.EXCLUSIVE_SCAN);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3, 5})
  void directCopySendsEachBlockToThoseWhoGetIt(int size) {
    List<Integer> edges =
        size < 5
            ? List.of(Frame.MAX_PAYLOAD_BYTES, TransferOptions.COLLECTIVE_WINDOW_BYTES)
            : List.of(Frame.MAX_PAYLOAD_BYTES);
    assertThat(
            runAll(
                AlgorithmId.DIRECT_COPY,
                BareRanks.oneHost(size),
                edges,
                AlgorithmsTest::expectDirect))
        .containsExactly(
            Kind.ALL_GATHER, Kind.GATHER, Kind.SCATTER, Kind.ALL_TO_ALL, Kind.UNEVEN_ALL_TO_ALL);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3, 5, 9})
  void reduceScatterAllGatherSendsTheLeastData(int size) {
    int least = ReduceScatterAllGather.MIN_CHUNK_BYTES;
    List<Integer> edges = List.of(least, size * least, size * FRAME, Math.min(size, 3) * 9 * FRAME);
    Set<Kind> kinds =
        runAll(
            AlgorithmId.REDUCE_SCATTER_ALL_GATHER,
            BareRanks.oneHost(size),
            edges,
            (ranks, collective, _) -> {
              long bytes = collective.inputBytes(0);
              for (int rank : Ranks.where(size, peer -> peer != collective.root())) {
                long sent = ranks.dataBytes(frame -> frame.from() == rank);
                if (collective.root() >= 0) {
                  assertThat(sent).as("%s", collective).isEqualTo(bytes);
                } else if (bytes >= (long) size * least) {
                  assertThat((double) sent)
                      .as("%s", collective)
                      .isCloseTo(2.0 * (size - 1) * bytes / size, withinPercentage(10));
                }
              }
              if (collective.root() < 0) {
                assertThat(ranks.dataBytes(_ -> true))
                    .as("%s", collective)
                    .isEqualTo(2L * (size - 1) * bytes);
              }
            });
    assertThat(kinds).containsExactly(Kind.ALL_REDUCE, Kind.REDUCE);
  }

  /** A chunk of less than 4 KiB is copied. */
  @ParameterizedTest
  @CsvSource({
    "STAGED_DIRECT_REDUCTION, 2",
    "STAGED_DIRECT_REDUCTION, 3",
    "STAGED_REDUCE_SCATTER_ALL_GATHER, 2",
    "STAGED_REDUCE_SCATTER_ALL_GATHER, 3",
    "STAGED_REDUCE_SCATTER_ALL_GATHER, 9"
  })
  void stagedReductionsSendOnlyReferences(AlgorithmId algorithm, int size) {
    int longest = ChunkChannel.MAX_STAGED_CHUNK_BYTES;
    // The last size is beyond two windows, so the places of results are used again.
    List<Integer> edges =
        List.of(
            size * ReduceScatterAllGather.MIN_CHUNK_BYTES,
            longest,
            size < 9 ? 5 * size * longest : FRAME * size);
    Set<Kind> kinds =
        runAll(
            algorithm,
            BareRanks.oneHost(size),
            edges,
            (ranks, collective, _) -> {
              assertThat(ranks.sent).as("%s", collective).allMatch(frame -> frame.length() < 4096);
            });

    assertThat(kinds).contains(Kind.ALL_REDUCE);
  }

  @ParameterizedTest
  @CsvSource({"0 0 1, 2", "0 1 0 1, 2", "0 1 2 2 2 1, 3"})
  void hierarchicalCrossesTheNetworkTwiceForEachOtherHost(String placement, int hostCount) {
    List<Long> hosts = Stream.of(placement.split(" ")).map(Long::valueOf).toList();
    int least = HierarchicalReduction.MIN_CHUNK_BYTES;
    List<Integer> edges = List.of(least, hosts.size() * least, hosts.size() * FRAME);
    Set<Kind> kinds =
        runAll(
            AlgorithmId.HIERARCHICAL,
            hosts,
            edges,
            (ranks, collective, _) ->
                assertThat(
                        ranks.dataBytes(
                            frame -> !hosts.get(frame.from()).equals(hosts.get(frame.to()))))
                    .as("%s", collective)
                    .isEqualTo(2L * (hostCount - 1) * collective.inputBytes(0)));
    assertThat(kinds).containsExactly(Kind.ALL_REDUCE);
  }

  /** The first hosts have a rank more than the others. */
  @ParameterizedTest
  @CsvSource({"2, 2", "9, 9", "17, 17", "10, 23", "67, 67"})
  void theTreeOverHostsNeedsFewLinks(int hostCount, int size) {
    List<Long> hosts = LongStream.range(0, size).map(rank -> rank % hostCount).boxed().toList();
    int least = HierarchicalReduction.MIN_CHUNK_BYTES;
    Set<Kind> kinds =
        runAll(
            AlgorithmId.HIERARCHICAL_TREE,
            hosts,
            size < 64 ? List.of(least, 9 * least) : List.of(least),
            (ranks, collective, _) -> {
              long once = (hostCount - 1) * collective.inputBytes(0);
              long crossed =
                  ranks.dataBytes(frame -> !hosts.get(frame.from()).equals(hosts.get(frame.to())));
              if (collective.call(0).signature().kind() == Kind.ALL_REDUCE) {
                assertThat(crossed).as("%s", collective).isEqualTo(2 * once);
              } else if (hostCount > 2) {
                assertThat(crossed).as("%s", collective).isBetween(once, 2 * once);
              }
              if (hostCount == size) {
                expectOnlyTheBarriersLinks(ranks);
              }
            });
    assertThat(kinds).containsExactly(Kind.ALL_REDUCE, Kind.REDUCE, Kind.REDUCE_SCATTER);
  }

  private static void expectOnlyTheBarriersLinks(BareRanks ranks) {
    Function<BareRanks.Sent, Set<Integer>> link = frame -> Set.of(frame.from(), frame.to());
    Set<Set<Integer>> barriers =
        ranks.sent.stream().filter(frame -> frame.type() == PREPARED).map(link).collect(toSet());
    assertThat(ranks.sent.stream().map(link).collect(toSet())).isEqualTo(barriers);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 9, 19, 67})
  void theAllGatherByDisseminationBringsEachBlockOnceOnFewLinks(int size) {
    Set<Kind> kinds =
        runAll(
            AlgorithmId.DISSEMINATION_ALL_GATHER,
            BareRanks.oneHost(size),
            size < 10 ? List.of(FRAME, TransferOptions.COLLECTIVE_WINDOW_BYTES) : List.of(5000),
            (ranks, collective, _) -> {
              long all = IntStream.range(0, size).mapToLong(collective::inputBytes).sum();
              long emptySlot = collective.call(0).output().byteSize() - all;
              for (int rank : Ranks.where(size, _ -> true)) {
                assertThat(ranks.dataBytes(frame -> frame.to() == rank))
                    .as("%s", collective)
                    .isCloseTo(all - collective.inputBytes(rank), within(emptySlot));
              }
              expectOnlyTheBarriersLinks(ranks);
            });
    assertThat(kinds).containsExactly(Kind.ALL_GATHER);
  }

  /** The last column is how many children each position has, counting from the root. */
  @ParameterizedTest
  @CsvSource({
    "WIDE_TREE, 0",
    "WIDE_TREE, 7 2 0 0 0 0 0 0 0 0",
    "BINARY_TREE, 1 0",
    "BINARY_TREE, 2 2 1 0 0 0",
    "CHAIN, 1 1 1 0"
  })
  void aTreeSendsTheTensorOnceToEachChild(AlgorithmId algorithm, String shape) {
    int[] children = Stream.of(shape.split(" ")).mapToInt(Integer::parseInt).toArray();
    List<Integer> edges =
        List.of(
            Frame.MAX_PAYLOAD_BYTES,
            TransferOptions.COLLECTIVE_WINDOW_BYTES,
            TransferOptions.COLLECTIVE_WINDOW_BYTES + TransferOptions.COLLECTIVE_WINDOW_BYTES / 2);
    Set<Kind> kinds =
        runAll(
            algorithm,
            BareRanks.oneHost(children.length),
            edges,
            (ranks, collective, size) -> {
              long bytes = collective.inputBytes(collective.root());
              expectSent(
                  ranks,
                  collective,
                  size,
                  rank -> children[Math.floorMod(rank - collective.root(), size)] * bytes);
            });
    assertThat(kinds).containsExactly(Kind.BROADCAST);
  }
}
