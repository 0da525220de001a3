package io.muster;

import static java.util.Objects.requireNonNull;

import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.memory.Concatenation;
import io.muster.core.memory.Tensors;
import io.muster.core.reduce.Reducer;
import io.muster.group.collective.CollectiveOp;
import java.util.ArrayList;
import java.util.List;
import java.util.RandomAccess;
import org.jspecify.annotations.Nullable;

/** The tensors of an {@code allReduceAll} as one all-reduce, in which they stay where they are. */
final class FusedAllReduce {
  private final Concatenation all;
  private final Signature signature;
  private final FusedLayout layout;
  private final List<Tensor> tensors;

  /** Checks the arguments. */
  FusedAllReduce(@Nullable List<Tensor> tensors, ReduceOp op) {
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
    all = Concatenation.aligning(parts);
    if (all.overlapsItself()) {
      throw new IllegalArgumentException("Two of the tensors overlap. List each element once.");
    }
    this.tensors = List.copyOf(tensors);
    signature =
        Signature.whole(
            Signature.Kind.ALL_REDUCE, DType.INT8, all.byteSize(), op, Signature.NO_ROOT);
    layout = new FusedLayout(tensors, op);
  }

  /** Returns whether it was made from these same arguments. Throws if a tensor has been closed. */
  boolean isOf(@Nullable List<Tensor> others, ReduceOp op) {
    boolean same =
        others instanceof RandomAccess && others.size() == tensors.size() && op == signature.op();
    for (int i = 0; same && i < tensors.size(); i++) {
      Tensor other = requireNonNull(others).get(i);
      var _ = Tensors.writable(other);
      same = other == tensors.get(i);
    }
    return same;
  }

  /** Sets the arguments of a call to this all-reduce. */
  CollectiveOp into(CollectiveOp call) {
    return call.set(signature, all, all).as(layout);
  }
}
