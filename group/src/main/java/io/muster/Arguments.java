package io.muster;

import io.muster.collectives.Blocks;
import io.muster.core.CustomReduction;
import io.muster.core.Reduction;
import io.muster.core.Tensor;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Nulls;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Tensors;
import io.muster.core.reduce.Reducer;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Checks of arguments. Each throws an {@link IllegalArgumentException} that names the fix. */
final class Arguments {
  private Arguments() {}

  static void checkRank(String role, int value, int size) {
    if (value < 0 || value >= size) {
      throw new IllegalArgumentException(
          "The %s is %d, but this group has only ranks 0 to %d.".formatted(role, value, size - 1));
    }
  }

  /** Returns the ranks of a subgroup that this rank makes. */
  static List<Integer> members(List<Integer> listed, int self, int size) {
    Nulls.refuse("list of ranks", listed).forEach(rank -> Nulls.refuse("listed rank", rank));
    List<Integer> ranks = List.copyOf(listed);
    ranks.forEach(rank -> checkRank("listed rank", rank, size));
    if (Set.copyOf(ranks).size() < ranks.size()) {
      throw new IllegalArgumentException(
          "The list " + ranks + " has a rank twice. List each once.");
    }
    if (!ranks.contains(self)) {
      throw new IllegalArgumentException(
          "Rank %d is not in the list %s. Only the listed ranks call subgroup."
              .formatted(self, ranks));
    }
    return ranks;
  }

  /** Returns a program's counts. Null becomes an empty array, which {@link #blocks} refuses. */
  static long[] given(long @Nullable [] counts) {
    return counts == null ? new long[0] : counts;
  }

  static Blocks blocks(String name, long[] counts, int size) {
    if (counts.length != size) {
      throw new IllegalArgumentException(
          "The %s are %s. Give one count for each of the %d slots, empty ones too."
              .formatted(
                  name, counts.length == 0 ? "null or empty" : counts.length + " numbers", size));
    }
    long total = 0;
    for (long count : counts) {
      total += count;
      if (count < 0 || total < 0 || total > Long.MAX_VALUE / Long.BYTES) {
        throw new IllegalArgumentException(
            "The %s include %d, which is %s. Give numbers of elements."
                .formatted(name, count, count < 0 ? "negative" : "too large"));
      }
    }
    return Blocks.of(counts);
  }

  /** Checks a tensor's count. The reason says where the right count comes from. */
  static void checkCount(String role, Tensor tensor, long count, String reason) {
    if (tensor.count() != count) {
      throw new IllegalArgumentException(
          "The %s is %s, but must have %d elements: %s.".formatted(role, tensor, count, reason));
    }
  }

  /** Checks that what a rank sends itself in an all-to-all is what it expects. */
  static void checkOwnCounts(Blocks sent, Blocks received, int rank) {
    if (sent.count(rank) != received.count(rank)) {
      throw new IllegalArgumentException(
          "Rank %d sends %d elements to itself, but expects %d. Make those two counts equal."
              .formatted(rank, sent.count(rank), received.count(rank)));
    }
  }

  /** Checks that a tensor, or this rank's block of one, can be reduced. */
  static void checkReduction(Tensor tensor, Reduction op) {
    Reducer.check(tensor.dtype(), op);
    if (!(op instanceof CustomReduction custom)) {
      return;
    } else if (tensor.isDevice()) {
      throw new IllegalArgumentException(
          "The tensor is %s, but %s runs on the host. Copy the tensor there, or use a ReduceOp."
              .formatted(tensor, custom));
    }
    if (tensor.count() * tensor.dtype().byteSize() % custom.elementBytes() != 0) {
      throw new IllegalArgumentException(
          "The tensor is %s, which is no whole number of elements for %s. Give it a multiple of %d bytes."
              .formatted(tensor, custom, custom.elementBytes()));
    }
  }

  static long timeoutNs(Duration timeout) {
    if (Nulls.refuse("timeout", timeout).isNegative()) {
      throw new IllegalArgumentException(
          "The timeout is " + timeout + ". Give zero or more, or ProcessGroup.NO_TIMEOUT.");
    }
    return Durations.toNanos(timeout);
  }

  static void checkSameDevice(Tensor one, Tensor other) {
    if ((one.isDevice() || other.isDevice())
        && !Objects.equals(Tensors.readable(one).device(), Tensors.readable(other).device())) {
      throw new IllegalArgumentException(
          "The call has both %s and %s. Put all its tensors on the host, or on one GPU."
              .formatted(one, other));
    }
  }

  static void checkAlike(Tensor in, Tensor out) {
    checkSameDevice(in, out);
    if (in.dtype() != out.dtype()) {
      throw new IllegalArgumentException(
          "The input is %s but the output is %s. Give them the same dtype.".formatted(in, out));
    }
  }

  /** Returns an all-reduce's input, which is the output's own object if they are the same bytes. */
  static Memory inputFor(Tensor in, Tensor out, Memory output) {
    Memory input = Tensors.readable(in);
    checkSameDevice(in, out);
    if (in.dtype() != out.dtype() || in.count() != out.count()) {
      throw new IllegalArgumentException(
          "The input is %s but the output is %s. Give them the same dtype and count."
              .formatted(in, out));
    }
    if (input.coincides(output)) {
      return output;
    }
    if (input.overlaps(output)) {
      throw new IllegalArgumentException(
          "The input and the output partly overlap. Pass the same tensor twice, or two separate"
              + " ones.");
    }
    return input;
  }

  /** Checks that a block is apart from the whole, or is exactly this rank's part of it. */
  static void checkApartOrOwn(Memory block, Memory whole, long ownOffset) {
    if (block.overlaps(whole) && !block.coincides(whole.slice(ownOffset, block.byteSize()))) {
      throw new IllegalArgumentException(
          "The input and the output overlap. Pass separate tensors, or let the smaller be exactly"
              + " this rank's block of the larger.");
    }
  }

  static void checkApart(Memory input, Memory output) {
    if (input.overlaps(output)) {
      throw new IllegalArgumentException(
          "The input and the output overlap, and allToAll cannot work in place. Pass separate"
              + " tensors.");
    }
  }
}
