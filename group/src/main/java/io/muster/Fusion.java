package io.muster;

import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.internal.Fingerprints;
import io.muster.core.memory.Concatenation;
import io.muster.core.memory.Tensors;
import io.muster.core.reduce.Reducer;
import io.muster.group.node.Alias;
import io.muster.group.node.Collective;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** The tensors of an {@code allReduceAll}: what the ranks compare, and how messages name them. */
final class Fusion implements Alias {
  private static final int MAX_TENSORS_NAMED = 12;

  private final DType[] dtypes;
  private final long[] counts;
  private final ReduceOp op;

  private Fusion(List<Tensor> tensors, ReduceOp op) {
    dtypes = new DType[tensors.size()];
    counts = new long[tensors.size()];
    int i = 0;
    for (Tensor tensor : tensors) {
      dtypes[i] = tensor.dtype();
      counts[i++] = tensor.count();
    }
    this.op = op;
  }

  /** Returns one all-reduce over all the tensors, which stay where they are. */
  static Collective allReduce(@Nullable List<Tensor> tensors, ReduceOp op) {
    if (tensors == null) {
      throw new IllegalArgumentException("The list of tensors is null.");
    }
    Reducer.check(DType.INT8, op);
    List<Concatenation.Part> parts = new ArrayList<>();
    for (Tensor tensor : tensors) {
      parts.add(new Concatenation.Part(Tensors.writable(tensor), tensor.dtype()));
      Reducer.check(tensor.dtype(), op);
      Arguments.checkSameDevice(tensors.getFirst(), tensor);
    }
    Concatenation all = Concatenation.aligning(parts);
    if (all.overlapsItself()) {
      throw new IllegalArgumentException("Two of the tensors overlap. List each element once.");
    }
    Signature signature =
        Signature.whole(
            Signature.Kind.ALL_REDUCE, DType.INT8, all.byteSize(), op, Signature.NO_ROOT);
    return new Collective().set(signature, all, all).as(new Fusion(tensors, op));
  }

  @Override
  public long fingerprint() {
    long digest = counts.length;
    for (int i = 0; i < counts.length; i++) {
      digest = Fingerprints.mix(Fingerprints.mix(digest, counts[i]), dtypes[i].ordinal());
    }
    return digest;
  }

  @Override
  public String toString() {
    StringJoiner list = new StringJoiner(", ", "allReduceAll([", "], " + op + ")");
    for (int i = 0; i < Math.min(counts.length, MAX_TENSORS_NAMED); i++) {
      list.add(counts[i] + " x " + dtypes[i]);
    }
    if (counts.length > MAX_TENSORS_NAMED) {
      list.add(
          "... %d tensors of %d elements in all, layout %04x"
              .formatted(counts.length, LongStream.of(counts).sum(), fingerprint() >>> 48));
    }
    return list.toString();
  }
}
