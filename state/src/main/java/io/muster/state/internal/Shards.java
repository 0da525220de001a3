package io.muster.state.internal;

import io.muster.ProcessGroup;
import io.muster.core.Outcome;
import io.muster.core.RankFailedException;
import io.muster.core.Tensor;
import io.muster.core.internal.Ranks;
import java.util.ArrayList;
import java.util.List;

/**
 * This rank's parts of the tensors that are divided among the slots. A whole tensor is the parts
 * end to end, in rank order.
 */
public record Shards(ProcessGroup group, List<Variable> parts) {
  public static Shards none(ProcessGroup group) {
    return new Shards(group, List.of());
  }

  /**
   * Returns the whole tensors in the order of a checkpoint, for one rank to read or write. A
   * collective, unless there are none.
   */
  List<WholeShard> gatheredAt(int root) {
    List<WholeShard> wholes = new ArrayList<>();
    for (Variable part : parts.stream().sorted(Checkpoint.FILE_ORDER).toList()) {
      long[] byteCounts = new long[group.size()];
      requireAllRanks(
          group,
          group.allGather(Tensor.of(new long[] {part.spec().byteSize()}), Tensor.of(byteCounts)));
      wholes.add(new WholeShard(group, part, byteCounts, root));
    }
    return wholes;
  }

  /**
   * Throws unless every slot has taken part. Under the default policy, an empty one's part would be
   * zeros.
   */
  static void requireAllRanks(ProcessGroup group, Outcome outcome) {
    if (outcome.contributors().size() < group.size()) {
      List<Integer> missing =
          Ranks.where(group.size(), rank -> !outcome.contributors().contains(rank));
      throw new RankFailedException(
          "The shards of "
              + Ranks.name(missing)
              + " are missing. Call sync(), which waits for a replacement.",
          missing);
    }
  }
}
