package io.muster;

import io.muster.collectives.Signature;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.View;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Tensors;
import io.muster.core.reduce.Reducer;
import io.muster.group.engine.Engine;
import io.muster.group.node.Collective;
import io.muster.p2p.Transfer;
import java.util.function.Supplier;

/** Checks a call's arguments, and turns it into an operation. */
final class Calls {
  private final Engine engine;
  private final int rank;
  private final Supplier<View> view;

  Calls(Engine engine, int rank, Supplier<View> view) {
    this.engine = engine;
    this.rank = rank;
    this.view = view;
  }

  Collective allReduce(Tensor in, Tensor out, ReduceOp op) {
    try {
      Memory output = Tensors.writable(out);
      Memory input = in == out ? output : inputFor(in, out, output);
      Reducer.check(in.dtype(), op);
      return new Collective(Signature.allReduce(in.dtype(), in.count(), op), input, output);
    } catch (IllegalArgumentException e) {
      throw refuse("allReduce", e);
    }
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

  Collective broadcast(Tensor data, int root) {
    try {
      checkRank("root", root);
      Memory memory = root == rank ? Tensors.readable(data) : Tensors.writable(data);
      return new Collective(Signature.broadcast(data.dtype(), data.count(), root), memory, memory);
    } catch (IllegalArgumentException e) {
      throw refuse("broadcast", e);
    }
  }

  private IllegalArgumentException refuse(String name, IllegalArgumentException reason) {
    var _ = engine.start(Collective.refused(name, reason));
    return reason;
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
    int size = view.get().size();
    if (value < 0 || value >= size) {
      throw new IllegalArgumentException(
          "The %s is %d, but this group has only ranks 0 to %d.".formatted(role, value, size - 1));
    }
  }
}
