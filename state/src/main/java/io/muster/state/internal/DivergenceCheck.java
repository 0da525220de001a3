package io.muster.state.internal;

import io.muster.ProcessGroup;
import io.muster.core.DType;
import io.muster.core.DivergenceException;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.internal.Fingerprints;
import io.muster.core.internal.Log;
import io.muster.core.internal.Ranks;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Finds out whether the ranks' copies of the state have come apart. They compare a digest of each
 * tensor with the leader's, and only if one differs, its values. Differences of rounding are
 * mended, and any other throws on every rank.
 */
final class DivergenceCheck {
  /**
   * How many units in the last place two processors may differ by, at once and for each further
   * step. All ranks apply the same reduced values, so their errors add up but do not feed on each
   * other.
   */
  private static final int ULPS = 128;

  private static final int ULPS_PER_STEP = 4;

  /** The 16-bit types are so coarse that those units would let anything pass. */
  private static final double MAX_TOLERANCE = 1.0 / 32;

  /**
   * A tensor whose values are all smaller is judged as if this large, since they may be what is
   * left of larger ones.
   */
  private static final double MIN_SCALE = 0.01;

  private final ProcessGroup group;
  private final StateSource source;
  private boolean warned;

  DivergenceCheck(ProcessGroup group, StateSource source) {
    this.group = group;
    this.source = source;
  }

  /**
   * Compares the states of some members. All members call it. It throws {@link RankFailedException}
   * if the leader is lost.
   *
   * @param holders the ranks that should have the same state, of which the first is the leader
   */
  void run(List<Integer> holders, long step, long stepsSinceLast) {
    List<Variable> own =
        holders.contains(group.rank())
            ? source.variables().stream().filter(Variable::isCompared).toList()
            : List.of();
    List<TensorSpec> ownSpecs = Variable.specsOf(own);
    List<Long> digests = own.stream().map(TensorBytes::digest).toList();
    long whole = 0;
    for (int i = 0; i < own.size(); i++) {
      whole =
          Fingerprints.mix(
              Fingerprints.mix(whole, ownSpecs.get(i).name().hashCode()), digests.get(i));
    }
    if (gather(holders, Long.toString(whole)).values().stream().distinct().count() <= 1) {
      return;
    }

    int leader = holders.getFirst();
    Encoder list = new Encoder();
    TensorSpec.encodeAll(ownSpecs, list);
    digests.forEach(list::putLong);
    Decoder in = new Decoder(group.broadcastBytes(list.toByteArray(), leader));
    List<TensorSpec> specs = TensorSpec.decodeAll(in);
    String problem = TensorSpec.firstDifference(ownSpecs, specs, "rank " + leader);
    gather(holders, Objects.requireNonNullElse(problem, ""))
        .forEach(
            (rank, text) -> {
              if (!text.isEmpty()) {
                throw new DivergenceException(
                    "By step %d, rank %d has other tensors than rank %d. %s"
                        .formatted(step, rank, leader, text),
                    List.of(rank));
              }
            });
    byte[] differs = new byte[specs.size()];
    for (int i = 0; i < own.size(); i++) {
      differs[i] = (byte) (digests.get(i) == in.getLong() ? 0 : 1);
    }
    group.allReduce(Tensor.of(differs), ReduceOp.MAX);
    List<Integer> differing =
        IntStream.range(0, differs.length).filter(i -> differs[i] != 0).boxed().toList();

    // Nothing is mended until all has been judged, so that a program that is thrown to can look at
    // its state.
    for (int i : differing) {
      try (Tensor leaders = fetch(specs.get(i), own.isEmpty() ? null : own.get(i), leader)) {
        judge(
            specs.get(i),
            own.isEmpty() ? 0 : excess(own.get(i), leaders, stepsSinceLast),
            holders,
            step);
      }
    }
    for (int i : differing) {
      try (Tensor leaders = fetch(specs.get(i), own.isEmpty() ? null : own.get(i), leader)) {
        if (!own.isEmpty()) {
          own.get(i).write(tensor -> TensorBytes.write(leaders.segment(), tensor));
        }
      }
    }
    if (!warned && !differing.isEmpty() && group.rank() == leader) {
      Log.warn(
          "By step %d the ranks' copies of \"%s\" differ by rounding, as on different processors. They are set to those of rank %d, now and whenever that recurs."
              .formatted(step, specs.get(differing.getFirst()).name(), leader));
    }
    warned |= !differing.isEmpty();
  }

  /** Returns what each holder that is still a member has given. */
  private SortedMap<Integer, String> gather(List<Integer> holders, String own) {
    SortedMap<Integer, String> all = new TreeMap<>();
    group
        .allGatherBytes(own.getBytes(StandardCharsets.UTF_8))
        .forEach((rank, bytes) -> all.put(rank, new String(bytes, StandardCharsets.UTF_8)));
    all.keySet().retainAll(Set.copyOf(holders));
    return all;
  }

  /** Returns the leader's values, on the host. */
  private Tensor fetch(TensorSpec spec, @Nullable Variable own, int leader) {
    Tensor values =
        own != null ? TensorBytes.copyOf(own) : Tensor.allocate(spec.dtype(), spec.extents());
    try {
      group.broadcast(values, leader);
      return values;
    } catch (RuntimeException e) {
      values.close();
      throw e;
    }
  }

  /**
   * Returns the largest difference from the leader's values if rounding cannot explain it, and else
   * zero.
   */
  private static double excess(Variable variable, Tensor leaders, long steps) {
    try (Tensor own = TensorBytes.copyOf(variable)) {
      double difference = 0;
      double scale = MIN_SCALE;
      for (long i = 0; i < own.count(); i++) {
        double theirs = leaders.getDouble(i);
        if (!own.dtype().isFloatingPoint() && own.getLong(i) != leaders.getLong(i)) {
          return Math.max(1, Math.abs(own.getDouble(i) - theirs));
        } else if (Double.compare(own.getDouble(i), theirs) != 0) {
          difference = Math.max(difference, Math.abs(own.getDouble(i) - theirs));
        }
        scale = Double.isFinite(theirs) ? Math.max(scale, Math.abs(theirs)) : scale;
      }
      double tolerance =
          Math.min(MAX_TOLERANCE, ulpOf(own.dtype()) * (double) (ULPS + ULPS_PER_STEP * steps));
      return difference <= tolerance * scale ? 0 : difference;
    }
  }

  private static double ulpOf(DType dtype) {
    return switch (dtype) {
      case FLOAT64 -> Math.ulp(1.0);
      case FLOAT32 -> Math.ulp(1f);
      default -> MAX_TOLERANCE;
    };
  }

  private void judge(TensorSpec spec, double ownExcess, List<Integer> holders, long step) {
    Map<Integer, String> excesses =
        gather(holders, ownExcess == 0 ? "" : String.format(Locale.ROOT, "%.3g", ownExcess));
    excesses.values().removeIf(String::isEmpty);
    if (!excesses.isEmpty()) {
      List<Integer> ranks = List.copyOf(excesses.keySet());
      throw new DivergenceException(
          "The ranks have diverged by step %d: \"%s\" differs between rank %d and %s, by %s. Every rank must make the same change to the %s in each step, from values that are reduced or registered."
              .formatted(
                  step,
                  spec.name(),
                  holders.getFirst(),
                  Ranks.name(ranks),
                  excesses.get(ranks.getFirst()),
                  source.noun()),
          ranks);
    }
  }
}
