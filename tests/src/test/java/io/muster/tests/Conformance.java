package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.AsyncCollectives;
import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.DType;
import io.muster.core.Outcome;
import io.muster.core.Received;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.SortedMap;
import java.util.function.BiFunction;
import java.util.function.IntFunction;
import java.util.function.IntSupplier;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** Each collective against a reference that knows only lists of elements. */
final class Conformance {
  private static final byte UNTOUCHED = 0x55;

  enum Kind {
    ALL_REDUCE,
    ALL_REDUCE_ALL,
    REDUCE,
    BROADCAST,
    ALL_GATHER,
    REDUCE_SCATTER,
    GATHER,
    SCATTER,
    ALL_TO_ALL,
    BROADCAST_BYTES,
    ALL_GATHER_BYTES,
    SCAN,
    EXCLUSIVE_SCAN,
    ALL_TO_ALL_DYNAMIC
  }

  /** A group in which some slots are empty, and the seed of the calls that it makes. */
  record Job(int size, List<Integer> active, Transport transport, long seed) {}

  private Conformance() {}

  /** Runs a job on threads, with each rank's tensors in its place. */
  static void check(Job job, IntFunction<Place> places) {
    List<Call> calls = calls(job);
    LocalRanks.threads(
        job.size,
        options -> options.transport(job.transport),
        group -> {
          if (job.active.contains(group.rank())) {
            run(calls, job, group, places.apply(group.rank()));
          }
        });
  }

  /** Runs this rank's part of a job. */
  static void check(Job job, ProcessGroup group, Place place) {
    run(calls(job), job, group, place);
  }

  private static void run(List<Call> calls, Job job, ProcessGroup group, Place place) {
    assertThat(group.barrier().contributors()).isEqualTo(job.active);
    for (Call call : calls) {
      try (place) {
        call.run(group, place);
      }
    }
  }

  private static List<Call> calls(Job job) {
    Random random = new Random(job.seed);
    List<Call> calls = new ArrayList<>();
    for (int most : new int[] {0, 3, 300, 3000, 40_000}) {
      for (Kind kind : Kind.values()) {
        calls.add(
            new Call(
                job,
                kind,
                most
                    / (most > 3000 && kind.name().matches(".*(REDUCE|SCAN).*")
                        ? job.size
                        : Math.ceilDiv(job.size, 5)),
                random));
      }
    }
    return calls;
  }

  private static final class Call {
    private final Job job;
    private final Kind kind;
    private final DType dtype;
    private final ReduceOp op;
    private final int root;
    private final boolean uneven;
    private final boolean inPlace;
    private final boolean async;
    private final boolean heap;

    /** Whether blocks are separate tensors, where the collective has such a form. */
    private final boolean lists;

    /** What each rank has for each other. Where that is the same for all, it is the same array. */
    private final long[][][] blocks;

    Call(Job job, Kind kind, int most, Random random) {
      this.job = job;
      this.kind = kind;
      dtype =
          kind.name().endsWith("BYTES")
              ? DType.INT8
              : DType.values()[random.nextInt(DType.values().length)];
      List<ReduceOp> ops =
          Stream.of(ReduceOp.values())
              .filter(each -> Reference.isDefined(dtype, each))
              .filter(each -> each != ReduceOp.AVG || kind != Kind.EXCLUSIVE_SCAN)
              .toList();
      op = ops.get(random.nextInt(ops.size()));
      root = job.active.get(random.nextInt(job.active.size()));
      uneven = random.nextBoolean();
      inPlace = random.nextBoolean();
      async = random.nextBoolean();
      heap = random.nextBoolean();
      lists =
          random.nextBoolean()
              && switch (kind) {
                case ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL -> true;
                case GATHER, SCATTER -> !uneven;
                default -> false;
              };
      int even = most - random.nextInt(most / 2 + 1);
      IntSupplier count =
          () -> !uneven ? even : random.nextInt(4) == 0 ? 0 : random.nextInt(most + 1);
      int[] bySlot = IntStream.generate(count).limit(job.size).toArray();
      blocks = new long[job.size][job.size][];
      for (int from = 0; from < job.size; from++) {
        boolean gathers =
            kind == Kind.ALL_GATHER || kind == Kind.GATHER || kind == Kind.ALL_GATHER_BYTES;
        long[] whole = Reference.randomElements(dtype, gathers ? bySlot[from] : even, random);
        for (int to = 0; to < job.size; to++) {
          int own = isAllToAll() ? count.getAsInt() : bySlot[to];
          blocks[from][to] = dividesInput() ? Reference.randomElements(dtype, own, random) : whole;
        }
      }
    }

    private boolean dividesInput() {
      return kind == Kind.SCATTER || kind == Kind.REDUCE_SCATTER || isAllToAll();
    }

    private boolean isAllToAll() {
      return kind == Kind.ALL_TO_ALL || kind == Kind.ALL_TO_ALL_DYNAMIC;
    }

    private byte[] expectedOfScan(int rank) {
      int end = kind == Kind.SCAN ? rank + 1 : rank;
      List<long[]> inputs =
          job.active.stream().filter(from -> from < end).map(from -> blocks[from][rank]).toList();
      if (!inputs.isEmpty()) {
        return Reference.toBytes(dtype, Reference.reduce(dtype, op, inputs));
      }
      long[] identities = new long[blocks[rank][rank].length];
      Arrays.fill(identities, Reference.identity(dtype, op));
      return Reference.toBytes(dtype, identities);
    }

    private byte[] join(Stream<long[]> parts) {
      return Reference.toBytes(dtype, parts.flatMapToLong(Arrays::stream).toArray());
    }

    private byte[] input(int rank) {
      return join(Stream.of(blocks[rank]).limit(dividesInput() ? job.size : 1));
    }

    private byte[] expected(int rank) {
      return switch (kind) {
        case BROADCAST, BROADCAST_BYTES, SCATTER -> Reference.toBytes(dtype, blocks[root][rank]);
        case ALL_REDUCE, ALL_REDUCE_ALL, REDUCE, REDUCE_SCATTER ->
            kind == Kind.REDUCE && rank != root
                ? input(rank)
                : Reference.toBytes(
                    dtype,
                    Reference.reduce(
                        dtype, op, job.active.stream().map(from -> blocks[from][rank]).toList()));
        case SCAN, EXCLUSIVE_SCAN -> expectedOfScan(rank);
        case ALL_TO_ALL_DYNAMIC -> join(job.active.stream().map(from -> blocks[from][rank]));
        case ALL_GATHER, ALL_GATHER_BYTES, GATHER, ALL_TO_ALL ->
            join(
                IntStream.range(0, job.size)
                    .mapToObj(
                        from ->
                            job.active.contains(from)
                                ? blocks[from][rank]
                                : new long[blocks[from][rank].length]));
      };
    }

    private Tensor tensor(Place place, byte[] bytes) {
      MemorySegment copy = MemorySegment.ofArray(bytes.clone());
      return place.take(
          Tensor.wrap(heap ? copy : Arena.ofAuto().allocate(bytes.length).copyFrom(copy), dtype));
    }

    void run(ProcessGroup group, Place place) {
      int rank = group.rank();
      byte[] input = input(rank);
      byte[] expected = expected(rank);
      if (kind == Kind.BROADCAST_BYTES || kind == Kind.ALL_GATHER_BYTES) {
        runOnBytes(group, input, expected);
        return;
      }
      long[] sends = Stream.of(blocks[rank]).mapToLong(block -> block.length).toArray();
      long[] receives = Stream.of(blocks).mapToLong(row -> row[rank].length).toArray();
      byte[] blank = new byte[expected.length];
      Arrays.fill(blank, UNTOUCHED);
      Tensor in = tensor(place, input);
      if (kind == Kind.ALL_TO_ALL_DYNAMIC) {
        runDynamic(group, in, sends, expected);
        return;
      }
      Tensor out = tensor(place, blank);
      boolean overwrites = false;
      if (kind == Kind.ALL_REDUCE_ALL
          || kind == Kind.REDUCE
          || kind == Kind.BROADCAST
          || (inPlace && (kind == Kind.ALL_REDUCE || kind.name().endsWith("SCAN")))) {
        out = in;
        overwrites = true;
      } else if (inPlace && (kind == Kind.ALL_GATHER || (kind == Kind.GATHER && rank == root))) {
        in = out.slice(LongStream.of(receives).limit(rank).sum(), in.count());
        place.fill(in, Tensor.wrap(MemorySegment.ofArray(input), dtype));
      } else if (inPlace
          && (kind == Kind.REDUCE_SCATTER || (kind == Kind.SCATTER && rank == root))) {
        out = in.slice(LongStream.of(sends).limit(rank).sum(), out.count());
        overwrites = true;
      }
      Outcome outcome =
          lists
              ? callOnLists(group, in, sends, out, receives)
              : async
                  ? start(group.async(), in, sends, out, receives).await()
                  : call(group, in, sends, out, receives);

      assertThat(outcome.contributors()).as(this::toString).isEqualTo(job.active);
      assertThat(
              Arrays.mismatch(
                  Place.bytesOf(out), kind == Kind.GATHER && rank != root ? blank : expected))
          .as(this::toString)
          .isEqualTo(-1);
      assertThat(overwrites || Arrays.equals(Place.bytesOf(in), input)).as(this::toString).isTrue();
    }

    private void runDynamic(ProcessGroup group, Tensor in, long[] sends, byte[] expected) {
      try (Received got =
          async
              ? group.async().allToAllDynamic(in, sends).await()
              : group.allToAllDynamic(in, sends)) {
        assertThat(got.outcome().contributors()).as(this::toString).isEqualTo(job.active);
        assertThat(got.data().isDevice()).isEqualTo(in.isDevice());
        assertThat(Arrays.mismatch(Place.bytesOf(got.data()), expected))
            .as(this::toString)
            .isEqualTo(-1);
        for (int from = 0; from < job.size; from++) {
          long[] block = job.active.contains(from) ? blocks[from][group.rank()] : new long[0];
          assertThat(got.counts()[from]).as(this::toString).isEqualTo(block.length);
          assertThat(
                  Arrays.mismatch(Place.bytesOf(got.from(from)), Reference.toBytes(dtype, block)))
              .as(this::toString)
              .isEqualTo(-1);
        }
      }
    }

    private Outcome callOnLists(
        ProcessGroup group, Tensor in, long[] sends, Tensor out, long[] receives) {
      boolean isRoot = group.rank() == root;
      AsyncCollectives later = group.async();
      List<Tensor> ins =
          dividesInput() && (isRoot || kind != Kind.SCATTER) ? Exercise.split(in, sends) : null;
      List<Tensor> outs = kind.name().endsWith("SCATTER") ? null : Exercise.split(out, receives);
      return switch (kind) {
        case ALL_GATHER ->
            async ? later.allGatherList(in, outs).await() : group.allGatherList(in, outs);
        case GATHER ->
            async
                ? later.gatherList(in, outs, root).await()
                : group.gatherList(in, isRoot ? outs : null, root);
        case REDUCE_SCATTER ->
            async
                ? later.reduceScatterList(ins, out, op).await()
                : group.reduceScatterList(ins, out, op);
        case SCATTER ->
            async ? later.scatterList(ins, out, root).await() : group.scatterList(ins, out, root);
        default -> async ? later.allToAllList(ins, outs).await() : group.allToAllList(ins, outs);
      };
    }

    private void runOnBytes(ProcessGroup group, byte[] input, byte[] expected) {
      if (kind == Kind.BROADCAST_BYTES) {
        byte[] own = group.rank() == root ? input : null;
        assertThat(
                async
                    ? group.async().broadcastBytes(own, root).await()
                    : group.broadcastBytes(own, root))
            .as(this::toString)
            .isEqualTo(expected);
        return;
      }
      SortedMap<Integer, byte[]> all =
          async ? group.async().allGatherBytes(input).await() : group.allGatherBytes(input);
      assertThat(all.keySet()).as(this::toString).containsExactlyElementsOf(job.active);
      all.forEach((from, bytes) -> assertThat(bytes).as(this::toString).isEqualTo(input(from)));
    }

    private static List<Tensor> parts(Tensor all) {
      long third = all.count() / 3;
      return List.of(all.slice(third, all.count() - third), all.slice(0, 0), all.slice(0, third));
    }

    private Outcome call(ProcessGroup group, Tensor in, long[] sends, Tensor out, long[] receives) {
      return switch (kind) {
        case ALL_REDUCE -> group.allReduce(in, out, op);
        case ALL_REDUCE_ALL -> group.allReduceAll(parts(in), op);
        case REDUCE -> group.reduce(in, op, root);
        case BROADCAST -> group.broadcast(in, root);
        case ALL_GATHER -> uneven ? group.allGather(in, out, receives) : group.allGather(in, out);
        case REDUCE_SCATTER ->
            uneven ? group.reduceScatter(in, out, op, sends) : group.reduceScatter(in, out, op);
        case GATHER ->
            uneven
                ? group.gather(in, out, root, receives)
                : group.gather(in, group.rank() == root ? out : null, root);
        case SCATTER ->
            uneven
                ? group.scatter(in, out, root, sends)
                : group.scatter(group.rank() == root ? in : null, out, root);
        case ALL_TO_ALL ->
            uneven ? group.allToAll(in, sends, out, receives) : group.allToAll(in, out);
        case SCAN -> group.scan(in, out, op);
        case EXCLUSIVE_SCAN -> group.exclusiveScan(in, out, op);
        case BROADCAST_BYTES, ALL_GATHER_BYTES, ALL_TO_ALL_DYNAMIC ->
            throw new AssertionError(kind);
      };
    }

    private Work<Outcome> start(
        AsyncCollectives group, Tensor in, long[] sends, Tensor out, long[] receives) {
      return switch (kind) {
        case ALL_REDUCE -> group.allReduce(in, out, op);
        case ALL_REDUCE_ALL -> group.allReduceAll(parts(in), op);
        case REDUCE -> group.reduce(in, op, root);
        case BROADCAST -> group.broadcast(in, root);
        case ALL_GATHER -> uneven ? group.allGather(in, out, receives) : group.allGather(in, out);
        case REDUCE_SCATTER ->
            uneven ? group.reduceScatter(in, out, op, sends) : group.reduceScatter(in, out, op);
        case GATHER -> uneven ? group.gather(in, out, root, receives) : group.gather(in, out, root);
        case SCATTER -> uneven ? group.scatter(in, out, root, sends) : group.scatter(in, out, root);
        case ALL_TO_ALL ->
            uneven ? group.allToAll(in, sends, out, receives) : group.allToAll(in, out);
        case SCAN -> group.scan(in, out, op);
        case EXCLUSIVE_SCAN -> group.exclusiveScan(in, out, op);
        case BROADCAST_BYTES, ALL_GATHER_BYTES, ALL_TO_ALL_DYNAMIC ->
            throw new AssertionError(kind);
      };
    }

    @Override
    public String toString() {
      return "%s %s of %d x %s, root %d, uneven %s, in place %s, async %s, heap %s, lists %s, in %s"
          .formatted(
              kind, op, blocks[0][0].length, dtype, root, uneven, inPlace, async, heap, lists, job);
    }
  }

  static void checkMixedDtypes(ProcessGroup group, int count, Place place) {
    List<DType> dtypes =
        List.of(
            DType.INT8,
            DType.FLOAT64,
            DType.BFLOAT16,
            DType.FLOAT32,
            DType.INT8,
            DType.INT64,
            DType.FLOAT16,
            DType.INT32);
    BiFunction<Integer, Integer, long[]> elements =
        (i, rank) -> Reference.randomElements(dtypes.get(i), count + i, new Random(10L * i + rank));

    List<Tensor> tensors =
        IntStream.range(0, dtypes.size())
            .mapToObj(
                i ->
                    Tensor.wrap(
                        MemorySegment.ofArray(
                            Reference.toBytes(dtypes.get(i), elements.apply(i, group.rank()))),
                        dtypes.get(i)))
            .map(place::take)
            .toList();
    group.allReduceAll(tensors, ReduceOp.AVG);
    for (int i = 0; i < dtypes.size(); i++) {
      List<long[]> inputs =
          List.of(elements.apply(i, 0), elements.apply(i, 1), elements.apply(i, 2));
      assertThat(Place.bytesOf(tensors.get(i)))
          .as("tensor " + i)
          .isEqualTo(
              Reference.toBytes(
                  dtypes.get(i), Reference.reduce(dtypes.get(i), ReduceOp.AVG, inputs)));
    }
    assertThat(group.allReduceAll(List.of(), ReduceOp.SUM).contributors()).hasSize(3);
  }
}
