package io.muster;

import io.muster.collectives.Signature;
import io.muster.collectives.Signature.Kind;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.group.node.CollectiveOp;
import java.util.List;
import java.util.SortedMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * A group's collectives, in forms that return at once. They run in call order, with the blocking
 * ones.
 */
public final class AsyncCollectives {
  private final Supplier<GroupHandle> handle;
  private final CallFactory calls;
  private final CallFactory.Runner<Work<Outcome>> starter;

  AsyncCollectives(Supplier<GroupHandle> handle, CallFactory calls) {
    this.handle = handle;
    this.calls = calls;
    starter =
        (signature, input, output) ->
            handle.get().start(new CollectiveOp().set(signature, input, output));
  }

  /** Starts {@link ProcessGroup#allReduce(Tensor, ReduceOp)}. */
  public Work<Outcome> allReduce(Tensor data, ReduceOp op) {
    return allReduce(data, data, op);
  }

  /** Starts {@link ProcessGroup#allReduce(Tensor, Tensor, ReduceOp)}. */
  public Work<Outcome> allReduce(Tensor in, Tensor out, ReduceOp op) {
    return calls.allReduce(in, out, op, starter);
  }

  /** Starts {@link ProcessGroup#allReduceAll}. */
  public Work<Outcome> allReduceAll(List<Tensor> data, ReduceOp op) {
    return handle.get().start(calls.allReduceAll(data, op).toCollective());
  }

  /** Starts {@link ProcessGroup#reduce(Tensor, ReduceOp, int)}. */
  public Work<Outcome> reduce(Tensor data, ReduceOp op, int root) {
    return calls.rooted(Kind.REDUCE, data, op, root, starter);
  }

  /** Starts {@link ProcessGroup#broadcast(Tensor, int)}. */
  public Work<Outcome> broadcast(Tensor data, int root) {
    return calls.rooted(Kind.BROADCAST, data, ReduceOp.SUM, root, starter);
  }

  /** Starts {@link ProcessGroup#allGather(Tensor, Tensor)}. */
  public Work<Outcome> allGather(Tensor in, Tensor out) {
    return calls.gather(Kind.ALL_GATHER, in, out, Signature.NO_ROOT, CallFactory.EVEN, starter);
  }

  /** Starts {@link ProcessGroup#allGather(Tensor, Tensor, long[])}. */
  public Work<Outcome> allGather(Tensor in, Tensor out, long[] counts) {
    return calls.gather(Kind.ALL_GATHER, in, out, Signature.NO_ROOT, counts, starter);
  }

  /** Starts {@link ProcessGroup#reduceScatter(Tensor, Tensor, ReduceOp)}. */
  public Work<Outcome> reduceScatter(Tensor in, Tensor out, ReduceOp op) {
    return calls.scatter(
        Kind.REDUCE_SCATTER, in, out, op, Signature.NO_ROOT, CallFactory.EVEN, starter);
  }

  /** Starts {@link ProcessGroup#reduceScatter(Tensor, Tensor, ReduceOp, long[])}. */
  public Work<Outcome> reduceScatter(Tensor in, Tensor out, ReduceOp op, long[] counts) {
    return calls.scatter(Kind.REDUCE_SCATTER, in, out, op, Signature.NO_ROOT, counts, starter);
  }

  /** Starts {@link ProcessGroup#gather(Tensor, Tensor, int)}. */
  public Work<Outcome> gather(Tensor in, @Nullable Tensor out, int root) {
    return calls.gather(Kind.GATHER, in, out, root, CallFactory.EVEN, starter);
  }

  /** Starts {@link ProcessGroup#gather(Tensor, Tensor, int, long[])}. */
  public Work<Outcome> gather(Tensor in, @Nullable Tensor out, int root, long[] counts) {
    return calls.gather(Kind.GATHER, in, out, root, counts, starter);
  }

  /** Starts {@link ProcessGroup#scatter(Tensor, Tensor, int)}. */
  public Work<Outcome> scatter(@Nullable Tensor in, Tensor out, int root) {
    return calls.scatter(Kind.SCATTER, in, out, ReduceOp.SUM, root, CallFactory.EVEN, starter);
  }

  /** Starts {@link ProcessGroup#scatter(Tensor, Tensor, int, long[])}. */
  public Work<Outcome> scatter(@Nullable Tensor in, Tensor out, int root, long[] counts) {
    return calls.scatter(Kind.SCATTER, in, out, ReduceOp.SUM, root, counts, starter);
  }

  /** Starts {@link ProcessGroup#allToAll(Tensor, Tensor)}. */
  public Work<Outcome> allToAll(Tensor in, Tensor out) {
    return calls.allToAll(in, CallFactory.EVEN, out, CallFactory.EVEN, starter);
  }

  /** Starts {@link ProcessGroup#allToAll(Tensor, long[], Tensor, long[])}. */
  public Work<Outcome> allToAll(Tensor in, long[] sendCounts, Tensor out, long[] recvCounts) {
    return calls.allToAll(in, sendCounts, out, recvCounts, starter);
  }

  /**
   * Starts {@link ProcessGroup#broadcastBytes}. The root's array belongs to it until it is done.
   */
  public Work<byte[]> broadcastBytes(byte @Nullable [] data, int root) {
    return handle.get().start(calls.broadcastBytes(data, root));
  }

  /** Starts {@link ProcessGroup#allGatherBytes}. The array belongs to it until it is done. */
  public Work<SortedMap<Integer, byte[]>> allGatherBytes(byte[] data) {
    return handle.get().start(calls.allGatherBytes(data));
  }

  /** Starts {@link ProcessGroup#barrier}. */
  public Work<Outcome> barrier() {
    return calls.barrier(starter);
  }
}
