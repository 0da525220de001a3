package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.ProcessGroup;
import io.muster.collectives.Blocks;
import io.muster.collectives.Signature;
import io.muster.core.CustomReduction;
import io.muster.core.DType;
import io.muster.core.Outcome;
import io.muster.core.Received;
import io.muster.core.ReduceOp;
import io.muster.core.Reduction;
import io.muster.core.Tensor;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.random.RandomGenerator;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * One INT32 collective that every rank can work out for itself, with the result that each must get.
 * Each rank has a bit of its own in every element, so a result shows who is in it.
 *
 * @param count about the elements of the larger tensor
 * @param salt varies the values, and the uneven counts
 */
public record Exercise(
    Signature.Kind kind, int slots, int count, boolean uneven, int root, int salt) {
  public static Exercise random(RandomGenerator random, int slots, int count) {
    Signature.Kind[] kinds = Signature.Kind.values();
    Signature.Kind kind = kinds[random.nextInt(1, kinds.length)];
    int root = random.nextInt(1000) % slots;
    return new Exercise(
        kind,
        slots,
        count,
        random.nextBoolean() && kind != Signature.Kind.ALL_TO_ALL,
        kind.isFromRoot() || kind.isToRoot() ? root : Signature.NO_ROOT,
        random.nextInt(1000));
  }

  public static Exercise allReduce(int count, int salt) {
    return new Exercise(Signature.Kind.ALL_REDUCE, 1, count, false, Signature.NO_ROOT, salt);
  }

  /** Returns the elements that one rank has for another. */
  private int between(int from, int to) {
    int even = Math.ceilDiv(count, slots);
    return switch (kind) {
      case BARRIER, ALL_REDUCE, BROADCAST, REDUCE, SCAN, EXCLUSIVE_SCAN -> count;
      case ALL_TO_ALL -> even;
      case UNEVEN_ALL_TO_ALL -> even * ((salt + from * 5 + to * to) % 3);
      case ALL_GATHER, GATHER -> uneven ? even * ((salt + from) % 3) : even;
      case SCATTER, REDUCE_SCATTER -> uneven ? even * ((salt + to) % 3) : even;
    };
  }

  private long[] sendCounts(int rank) {
    return IntStream.range(0, slots).mapToLong(to -> between(rank, to)).toArray();
  }

  private long[] recvCounts(int rank) {
    return IntStream.range(0, slots).mapToLong(from -> between(from, rank)).toArray();
  }

  private int value(int rank, int index) {
    return (1 + (salt + index) % 97) << rank;
  }

  public int[] input(int rank) {
    int[] input =
        new int
            [kind.dividesInput() ? (int) LongStream.of(sendCounts(rank)).sum() : between(rank, 0)];
    Arrays.setAll(input, i -> value(rank, i));
    return input;
  }

  /** Returns the input if the collective always works in place, or else an output full of -1. */
  public int[] output(int rank, int[] input) {
    if (!kind.dividesInput() && !kind.dividesOutput()) {
      return input;
    }
    int[] output =
        new int
            [kind.dividesOutput() ? (int) LongStream.of(recvCounts(rank)).sum() : between(0, rank)];
    Arrays.fill(output, -1);
    return output;
  }

  public int[] expected(int rank, List<Integer> contributors) {
    int[] output = output(rank, input(rank));
    if (kind.isToRoot() && rank != root) {
      return output;
    }
    Arrays.fill(output, 0);
    for (int from : kind.isFromRoot() ? List.of(root) : contributors) {
      if (kind.isScan()
          && (from > rank || (from == rank && kind == Signature.Kind.EXCLUSIVE_SCAN))) {
        break;
      }
      int source =
          kind.dividesInput() ? (int) LongStream.of(sendCounts(from)).limit(rank).sum() : 0;
      int target =
          kind.dividesOutput() ? (int) LongStream.of(recvCounts(rank)).limit(from).sum() : 0;
      for (int i = between(from, rank) - 1; i >= 0; i--) {
        output[target + i] += value(from, source + i);
      }
    }
    return output;
  }

  /** Returns it as the simulator runs it. */
  public Signature signature(int rank) {
    if (kind == Signature.Kind.UNEVEN_ALL_TO_ALL) {
      return Signature.unevenAllToAll(
          DType.INT32, Blocks.of(sendCounts(rank)), Blocks.of(recvCounts(rank)));
    }
    return kind.dividesInput() || kind.dividesOutput()
        ? Signature.divided(kind, DType.INT32, Blocks.of(counts()), sum(), root)
        : Signature.whole(kind, DType.INT32, count, sum(), root);
  }

  /** Returns the sum, now and then as a custom reduction, whose elements may not divide a frame. */
  private Reduction sum() {
    if (!kind.reduces() || salt % 4 != 2) {
      return ReduceOp.SUM;
    }
    int numbers = count % 5 == 0 && !kind.dividesInput() ? 5 : 1;
    return CustomReduction.of("sum", numbers * Integer.BYTES, Exercise::add)
        .withIdentity(Tensor.of(new int[numbers]));
  }

  private static void add(MemorySegment left, MemorySegment right) {
    ValueLayout.OfInt number = ValueLayout.JAVA_INT;
    for (long at = 0; at < left.byteSize(); at += Integer.BYTES) {
      left.set(number, at, left.get(number, at) + right.get(number, at));
    }
  }

  /** Returns the blocks of a tensor as a list. */
  static List<Tensor> split(Tensor whole, long[] counts) {
    List<Tensor> blocks = new ArrayList<>();
    long start = 0;
    for (long count : counts) {
      blocks.add(whole.slice(start, count));
      start += count;
    }
    return blocks;
  }

  private long[] counts() {
    return kind.dividesInput() ? sendCounts(0) : recvCounts(0);
  }

  /** Runs it with the tensors in a place, and checks the result. */
  void check(ProcessGroup group, Place place) {
    int[] input = input(group.rank());
    int[] output = output(group.rank(), input);
    try (place) {
      Tensor in = place.take(Tensor.of(input));
      Tensor out = input == output ? in : place.take(Tensor.of(output));
      List<Integer> contributors = run(group, in, out).contributors();
      Tensor expected = Tensor.of(expected(group.rank(), contributors));
      assertThat(Arrays.mismatch(Place.bytesOf(out), Place.bytesOf(expected)))
          .as(toString())
          .isEqualTo(-1);
    }
  }

  /**
   * Returns a copy as a program might have it: on the heap, off it, or shared. Peers may read the
   * last two in place.
   */
  public static Tensor copyOf(int[] values, ProcessGroup group, int choice) {
    Tensor copy =
        switch (Math.floorMod(choice, 3)) {
          case 0 -> Tensor.of(new int[values.length]);
          case 1 -> Tensor.allocate(DType.INT32, values.length);
          default -> group.allocate(DType.INT32, values.length);
        };
    copy.segment().copyFrom(MemorySegment.ofArray(values));
    return copy;
  }

  /** Runs it on such copies, of which every other rank has another kind. */
  public Outcome run(ProcessGroup group, int[] input, int[] output) {
    int choice = salt + group.rank() % 2;
    try (Tensor in = copyOf(input, group, choice);
        Tensor out = input == output ? in : copyOf(output, group, choice)) {
      try {
        return run(group, in, out);
      } finally {
        MemorySegment.ofArray(input).copyFrom(in.segment());
        MemorySegment.ofArray(output).copyFrom(out.segment());
      }
    }
  }

  Outcome run(ProcessGroup group, Tensor in, Tensor out) {
    long third = in.count() / 3;
    Reduction sum = in.isDevice() ? ReduceOp.SUM : sum();
    if (salt % 5 == 3 && (kind.dividesInput() || kind.dividesOutput()) && (root < 0 || !uneven)) {
      return runOnLists(group, in, out, sum);
    } else if (salt % 5 == 4 && kind == Signature.Kind.UNEVEN_ALL_TO_ALL) {
      return runDynamic(group, in, out);
    }
    return switch (kind) {
      case SCAN -> group.scan(in, out, sum);
      case EXCLUSIVE_SCAN -> group.exclusiveScan(in, out, sum);
      case BARRIER -> group.barrier();
      case ALL_REDUCE ->
          uneven
              ? group.allReduceAll(
                  List.of(in.slice(third, in.count() - third), in.slice(0, third)), ReduceOp.SUM)
              : group.allReduce(in, sum);
      case BROADCAST -> group.broadcast(in, root);
      case REDUCE -> group.reduce(in, sum, root);
      case ALL_GATHER -> group.allGather(in, out, counts());
      case GATHER -> group.gather(in, out, root, counts());
      case SCATTER -> group.scatter(in, out, root, counts());
      case REDUCE_SCATTER -> group.reduceScatter(in, out, sum, counts());
      case ALL_TO_ALL -> group.allToAll(in, out);
      case UNEVEN_ALL_TO_ALL ->
          group.allToAll(in, sendCounts(group.rank()), out, recvCounts(group.rank()));
    };
  }

  private Outcome runOnLists(ProcessGroup group, Tensor in, Tensor out, Reduction sum) {
    List<Tensor> ins = kind.dividesInput() ? split(in, sendCounts(group.rank())) : null;
    List<Tensor> outs = kind.dividesOutput() ? split(out, recvCounts(group.rank())) : null;
    return switch (kind) {
      case ALL_GATHER -> group.allGatherList(in, outs);
      case GATHER -> group.gatherList(in, outs, root);
      case SCATTER -> group.scatterList(ins, out, root);
      case REDUCE_SCATTER -> group.reduceScatterList(ins, out, sum);
      default -> group.allToAllList(ins, outs);
    };
  }

  private Outcome runDynamic(ProcessGroup group, Tensor in, Tensor out) {
    try (Received got = group.allToAllDynamic(in, sendCounts(group.rank()))) {
      out.segment().copyFrom(MemorySegment.ofArray(laidOut(got, group.rank())));
      return got.outcome();
    }
  }

  /**
   * Returns the blocks of a dynamic all-to-all where the form with receive counts would put them.
   */
  public int[] laidOut(Received got, int rank) {
    int[] all = new int[(int) LongStream.of(recvCounts(rank)).sum()];
    List<Tensor> places = split(Tensor.of(all), recvCounts(rank));
    for (int from = 0; from < slots; from++) {
      long expected = got.outcome().contributors().contains(from) ? between(from, rank) : 0;
      if (got.counts()[from] != expected) {
        throw new AssertionError(this + " got the counts " + Arrays.toString(got.counts()));
      }
      places.get(from).segment().copyFrom(got.from(from).segment());
    }
    return all;
  }
}
