package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.ProcessGroup;
import io.muster.collectives.Blocks;
import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import java.lang.foreign.MemorySegment;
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
      case BARRIER, ALL_REDUCE, BROADCAST, REDUCE -> count;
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
        ? Signature.divided(kind, DType.INT32, Blocks.of(counts()), ReduceOp.SUM, root)
        : Signature.whole(kind, DType.INT32, count, ReduceOp.SUM, root);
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
    return switch (kind) {
      case BARRIER -> group.barrier();
      case ALL_REDUCE ->
          uneven
              ? group.allReduceAll(
                  List.of(in.slice(third, in.count() - third), in.slice(0, third)), ReduceOp.SUM)
              : group.allReduce(in, ReduceOp.SUM);
      case BROADCAST -> group.broadcast(in, root);
      case REDUCE -> group.reduce(in, ReduceOp.SUM, root);
      case ALL_GATHER -> group.allGather(in, out, counts());
      case GATHER -> group.gather(in, out, root, counts());
      case SCATTER -> group.scatter(in, out, root, counts());
      case REDUCE_SCATTER -> group.reduceScatter(in, out, ReduceOp.SUM, counts());
      case ALL_TO_ALL -> group.allToAll(in, out);
      case UNEVEN_ALL_TO_ALL ->
          group.allToAll(in, sendCounts(group.rank()), out, recvCounts(group.rank()));
    };
  }
}
