package io.muster;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.internal.Fingerprints;
import io.muster.group.collective.CallLabel;
import java.util.List;
import java.util.StringJoiner;
import java.util.stream.LongStream;

/** The tensors of an {@code allReduceAll}: what the ranks compare, and how messages name them. */
final class FusedLayout implements CallLabel {
  private static final int MAX_TENSORS_NAMED = 12;

  private final DType[] dtypes;
  private final long[] counts;
  private final ReduceOp op;

  FusedLayout(List<Tensor> tensors, ReduceOp op) {
    dtypes = new DType[tensors.size()];
    counts = new long[tensors.size()];
    int i = 0;
    for (Tensor tensor : tensors) {
      dtypes[i] = tensor.dtype();
      counts[i++] = tensor.count();
    }
    this.op = op;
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
