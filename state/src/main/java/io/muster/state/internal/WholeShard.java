package io.muster.state.internal;

import io.muster.ProcessGroup;
import io.muster.core.DType;
import io.muster.core.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.function.Consumer;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * A sharded tensor as a checkpoint has it. It is on the root only while it is read, and the other
 * ranks take part in each transfer.
 */
final class WholeShard implements Variable {
  private final ProcessGroup group;
  private final Variable part;
  private final long[] byteCounts;
  private final int root;
  private final TensorSpec spec;
  private boolean isRead;

  WholeShard(ProcessGroup group, Variable part, long[] byteCounts, int root) {
    this.group = group;
    this.part = part;
    this.byteCounts = byteCounts;
    this.root = root;
    DType dtype = part.spec().dtype();
    spec =
        TensorSpec.of(
            part.spec().name(), dtype, LongStream.of(byteCounts).sum() / dtype.byteSize());
  }

  @Override
  public TensorSpec spec() {
    return spec;
  }

  @Override
  public void read(Consumer<Tensor> reader) {
    isRead = true;
    try (Tensor own = TensorBytes.copyOf(part);
        Tensor whole =
            Tensor.allocate(spec.dtype(), group.rank() == root ? spec.shape().getFirst() : 0)) {
      Shards.requireAllRanks(
          group, group.gather(asBytes(own.segment()), asBytes(whole.segment()), root, byteCounts));
      reader.accept(whole);
    }
  }

  /** Takes part in the gather. The root must do so too if it has given its file up. */
  void gatherUnlessRead() {
    if (!isRead) {
      read(_ -> {});
    }
  }

  @Override
  public void write(Consumer<Tensor> writer) {
    throw new UnsupportedOperationException("A whole shard is written by scatter.");
  }

  /** Gives each rank its part of the root's bytes. */
  void scatter(@Nullable MemorySegment whole) {
    try (Tensor own = Tensor.allocate(DType.INT8, part.spec().byteSize())) {
      Shards.requireAllRanks(
          group, group.scatter(whole == null ? null : asBytes(whole), own, root, byteCounts));
      part.write(tensor -> TensorBytes.write(own.segment(), tensor));
    }
  }

  private static Tensor asBytes(MemorySegment segment) {
    return Tensor.wrap(segment, DType.INT8);
  }
}
