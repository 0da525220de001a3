package io.muster.collectives;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.collectives.Signature.Kind;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.internal.Ranks;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * One collective of random {@code INT32}s, with the result that each rank must get. That is worked
 * out element by element, without a {@link Plan}.
 */
final class IntCollective {
  private final Kind kind;
  private final List<Integer> filled;
  private final int slots;
  private final int count;
  private final boolean uneven;
  private final int root;
  private final long seed;

  /** For each rank, its input as it was before the call. */
  private final List<int[]> inputs = new ArrayList<>();

  private final List<BareRanks.Call> calls = new ArrayList<>();

  /** Creates one with even blocks on a full group. */
  IntCollective(Kind kind, int size, int count, long seed) {
    this(kind, Ranks.where(size, _ -> true), count, false, seed);
  }

  /**
   * Creates the tensors, off the heap. A collective that divides neither tensor is in place.
   *
   * @param filled the slot of each rank
   * @param count the elements of an undivided tensor, or of an average block
   * @param uneven whether blocks have 0, 1 or 2 times that count, where the collective allows it
   */
  IntCollective(Kind kind, List<Integer> filled, int count, boolean uneven, long seed) {
    this.kind = kind;
    this.filled = filled;
    this.count = count;
    this.uneven = uneven;
    this.seed = seed;
    slots = filled.getLast() + 1;
    Random random = new Random(seed);
    root =
        kind.isFromRoot() || kind.isToRoot()
            ? filled.get((int) (seed % filled.size()))
            : Signature.NO_ROOT;
    for (int slot : filled) {
      int[] values = new int[kind.dividesInput() ? sum(sendCounts(slot), slots) : between(slot, 0)];
      int start = random.nextInt();
      int step = random.nextInt() | 1;
      Arrays.setAll(values, i -> start + i * step);
      inputs.add(values);
      MemorySegment input = Arena.ofAuto().allocateFrom(ValueLayout.JAVA_INT, values);
      MemorySegment output =
          isDivided()
              ? Arena.ofAuto().allocateFrom(ValueLayout.JAVA_INT, blankOutput(slot))
              : input;
      calls.add(new BareRanks.Call(signature(slot), input, output));
    }
  }

  private boolean isDivided() {
    return kind.dividesInput() || kind.dividesOutput();
  }

  /** Returns the elements that one slot has for another. */
  private int between(int from, int to) {
    return switch (kind) {
      case BARRIER -> 0;
      case ALL_REDUCE, BROADCAST, REDUCE, ALL_TO_ALL, SCAN, EXCLUSIVE_SCAN -> count;
      case UNEVEN_ALL_TO_ALL -> count * ((from * 5 + to * to + 1) % 3);
      case ALL_GATHER, GATHER -> uneven ? count * ((from + 1) % 3) : count;
      case SCATTER, REDUCE_SCATTER -> uneven ? count * ((to + 1) % 3) : count;
    };
  }

  private boolean reaches(int from, int to) {
    if (kind.isScan()) {
      return from < to || (from == to && kind == Kind.SCAN);
    }
    return root == Signature.NO_ROOT || (kind.isFromRoot() ? from : to) == root;
  }

  /** Returns the bytes of one rank's input on which another's output depends. */
  long bytes(int from, int to) {
    return reaches(filled.get(from), filled.get(to))
        ? 4L * between(filled.get(from), filled.get(to))
        : 0;
  }

  /** Returns the bytes of a rank's input that count. */
  long inputBytes(int rank) {
    return kind.isFromRoot() && rank != root() ? 0 : 4L * inputs.get(rank).length;
  }

  /** Returns the root's index among the ranks, or -1. */
  int root() {
    return filled.indexOf(root);
  }

  private long[] sendCounts(int slot) {
    return IntStream.range(0, slots).mapToLong(to -> between(slot, to)).toArray();
  }

  private long[] receiveCounts(int slot) {
    return IntStream.range(0, slots).mapToLong(from -> between(from, slot)).toArray();
  }

  private static int sum(long[] counts, int limit) {
    return (int) LongStream.of(counts).limit(limit).sum();
  }

  private int[] blankOutput(int slot) {
    int[] output =
        new int[kind.dividesOutput() ? sum(receiveCounts(slot), slots) : between(0, slot)];
    Arrays.fill(output, -1);
    return output;
  }

  private Signature signature(int slot) {
    if (kind == Kind.UNEVEN_ALL_TO_ALL) {
      return Signature.unevenAllToAll(
          DType.INT32, Blocks.of(sendCounts(slot)), Blocks.of(receiveCounts(slot)));
    }
    Blocks blocks = Blocks.of(kind.dividesInput() ? sendCounts(0) : receiveCounts(0));
    return isDivided()
        ? Signature.divided(kind, DType.INT32, blocks, ReduceOp.SUM, root)
        : Signature.whole(kind, DType.INT32, between(0, 0), ReduceOp.SUM, root);
  }

  BareRanks.Call call(int rank) {
    return calls.get(rank);
  }

  private int[] expected(int rank) {
    int to = filled.get(rank);
    if (kind.isToRoot() && to != root) {
      return isDivided() ? blankOutput(to) : inputs.get(rank);
    }
    int[] output = new int[blankOutput(to).length];
    for (int peer = 0; peer < filled.size(); peer++) {
      int from = filled.get(peer);
      int source = kind.dividesInput() ? sum(sendCounts(from), to) : 0;
      int target = kind.dividesOutput() ? sum(receiveCounts(to), from) : 0;
      int[] input = inputs.get(peer);
      for (int i = (int) (bytes(peer, rank) / 4) - 1; i >= 0; i--) {
        output[target + i] += input[source + i];
      }
    }
    return output;
  }

  void checkOutput(int rank) {
    assertThat(call(rank).output().mismatch(MemorySegment.ofArray(expected(rank))))
        .as("first wrong byte on rank %d of %s", rank, this)
        .isEqualTo(-1);
  }

  void checkOutputs() {
    IntStream.range(0, filled.size()).forEach(this::checkOutput);
  }

  /** Undoes the call on every rank, and checks that the inputs are as they were. */
  void checkUndo(BareRanks ranks) {
    for (int rank = 0; rank < filled.size(); rank++) {
      ranks.workspace(rank).undo();
      assertThat(call(rank).input().mismatch(MemorySegment.ofArray(inputs.get(rank))))
          .as("first unrestored byte on rank %d of %s", rank, this)
          .isEqualTo(-1);
    }
  }

  /**
   * Runs it to its end, and checks the outputs. Only a reduce has help from the unexpected queues:
   * its owners reduce straight into the link to the root, which their own contributions can fill.
   */
  void run(BareRanks ranks) {
    ranks.begin(this::call);
    assertThat(ranks.finish(kind == Kind.REDUCE)).as("%s finishes", this).isTrue();
    checkOutputs();
  }

  @Override
  public String toString() {
    return call(0).signature() + " on slots " + filled + ", seed " + seed;
  }
}
