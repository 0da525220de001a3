package io.muster;

import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.group.engine.Engine;
import io.muster.group.node.Collective;
import java.util.function.Supplier;

/**
 * A group's collectives, in forms that return at once. They run in call order, with the blocking
 * ones.
 */
public final class AsyncCollectives {
  private final Calls.Runner<Work<Outcome>> starter;
  private final Calls calls;

  AsyncCollectives(Supplier<Engine> engine, Calls calls) {
    starter =
        (signature, input, output) ->
            engine.get().start(new Collective().set(signature, input, output));
    this.calls = calls;
  }

  /** Starts {@link ProcessGroup#allReduce(Tensor, ReduceOp)}. */
  public Work<Outcome> allReduce(Tensor data, ReduceOp op) {
    return allReduce(data, data, op);
  }

  /** Starts {@link ProcessGroup#allReduce(Tensor, Tensor, ReduceOp)}. */
  public Work<Outcome> allReduce(Tensor in, Tensor out, ReduceOp op) {
    return calls.allReduce(in, out, op, starter);
  }

  /** Starts {@link ProcessGroup#broadcast}. */
  public Work<Outcome> broadcast(Tensor data, int root) {
    return calls.broadcast(data, root, starter);
  }

  /** Starts {@link ProcessGroup#barrier}. */
  public Work<Outcome> barrier() {
    return calls.barrier(starter);
  }
}
