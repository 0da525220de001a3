package io.muster;

import io.muster.collectives.Signature;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.internal.Ranks;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Tensors;
import io.muster.core.reduce.Reducer;
import io.muster.elastic.Admission;
import io.muster.group.engine.Incarnation;
import io.muster.group.node.Collective;
import io.muster.p2p.Transfer;
import java.util.Arrays;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Checks a call's arguments, and turns it into an operation. */
final class Calls {
  private final Supplier<Incarnation> incarnation;
  private final @Nullable Signature[] recent = new Signature[64];

  Calls(Supplier<Incarnation> incarnation) {
    this.incarnation = incarnation;
  }

  /** Takes a checked collective: runs it, or starts it. */
  interface Runner<R> {
    R run(Signature signature, Memory input, Memory output);
  }

  <R> R barrier(Runner<R> runner) {
    return runner.run(Signature.BARRIER, HostMemory.EMPTY, HostMemory.EMPTY);
  }

  <R> R allReduce(Tensor in, Tensor out, ReduceOp op, Runner<R> runner) {
    Memory input;
    Memory output;
    try {
      output = Tensors.writable(out);
      input = in == out ? output : inputFor(in, out, output);
      Reducer.check(in.dtype(), op);
    } catch (IllegalArgumentException e) {
      throw refuse("allReduce", e);
    }
    return runner.run(
        signature(Signature.Kind.ALL_REDUCE, in, op, Signature.NO_ROOT), input, output);
  }

  private static Memory inputFor(Tensor in, Tensor out, Memory output) {
    Memory input = Tensors.readable(in);
    if (in.dtype() != out.dtype() || in.count() != out.count()) {
      throw new IllegalArgumentException(
          "The input is "
              + in
              + " but the output is "
              + out
              + ". Give them the same dtype and count.");
    }
    if (input.coincides(output)) {
      return output;
    }
    if (input.overlaps(output)) {
      throw new IllegalArgumentException(
          "The input and the output partly overlap. Pass the same tensor twice, or two separate ones.");
    }
    return input;
  }

  <R> R broadcast(Tensor data, int root, Runner<R> runner) {
    Memory memory;
    try {
      checkRank("root", root);
      memory =
          root == incarnation.get().node().rank() ? Tensors.readable(data) : Tensors.writable(data);
    } catch (IllegalArgumentException e) {
      throw refuse("broadcast", e);
    }
    return runner.run(
        signature(Signature.Kind.BROADCAST, data, ReduceOp.SUM, root), memory, memory);
  }

  /** Programs repeat their calls, so most signatures need not be made. Races only cost a miss. */
  private Signature signature(Signature.Kind kind, Tensor data, ReduceOp op, int root) {
    int slot =
        (int) (((data.count() * 0x9e3779b97f4a7c15L) >>> 58) + root + op.ordinal())
            & (recent.length - 1);
    Signature known = recent[slot];
    if (known == null
        || known.kind() != kind
        || known.dtype() != data.dtype()
        || known.count() != data.count()
        || known.op() != op
        || known.root() != root) {
      known = new Signature(kind, data.dtype(), data.count(), op, root);
      recent[slot] = known;
    }
    return known;
  }

  private IllegalArgumentException refuse(String name, IllegalArgumentException reason) {
    var _ = incarnation.get().engine().start(Collective.refused(name, reason));
    return reason;
  }

  Collective recoverRanks(int[] ranks) {
    try {
      for (int rank : ranks) {
        checkRank("rank to recover", rank);
      }
    } catch (IllegalArgumentException e) {
      throw refuse("recoverRanks", e);
    }
    return Collective.admitting(
        new Admission(Admission.Kind.LISTED, Ranks.sorted(Arrays.stream(ranks).boxed().toList())));
  }

  Transfer send(Tensor data, int peer, int tag) {
    checkRank("peer", peer);
    return new Transfer(true, Tensors.readable(data), data.dtype(), peer, tag);
  }

  Transfer recv(Tensor data, int peer, int tag) {
    if (peer != ProcessGroup.ANY_SOURCE) {
      checkRank("peer", peer);
    }
    return new Transfer(false, Tensors.writable(data), data.dtype(), peer, tag);
  }

  private void checkRank(String role, int value) {
    int size = incarnation.get().node().view().size();
    if (value < 0 || value >= size) {
      throw new IllegalArgumentException(
          "The %s is %d, but this group has only ranks 0 to %d.".formatted(role, value, size - 1));
    }
  }
}
