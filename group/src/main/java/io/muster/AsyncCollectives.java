package io.muster;

import static io.muster.Arguments.given;

import io.muster.core.Outcome;
import io.muster.core.Received;
import io.muster.core.ReduceOp;
import io.muster.core.Reduction;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.core.internal.Operation;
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

  AsyncCollectives(Supplier<GroupHandle> handle, CallFactory calls) {
    this.handle = handle;
    this.calls = calls;
  }

  private <T> Work<T> start(Operation<T> call) {
    return handle.get().start(call);
  }

  /** Starts {@link ProcessGroup#allReduce(Tensor, ReduceOp)}. */
  public Work<Outcome> allReduce(Tensor data, ReduceOp op) {
    return allReduce(data, data, op);
  }

  /** Starts {@link ProcessGroup#allReduce(Tensor, Tensor, ReduceOp)}. */
  public Work<Outcome> allReduce(Tensor in, Tensor out, ReduceOp op) {
    return start(calls.allReduce(in, out, op));
  }

  /** Starts {@link ProcessGroup#allReduceAll}. */
  public Work<Outcome> allReduceAll(List<Tensor> data, ReduceOp op) {
    return start(calls.allReduceAll(data, op));
  }

  /** Starts {@link ProcessGroup#reduce(Tensor, ReduceOp, int)}. */
  public Work<Outcome> reduce(Tensor data, ReduceOp op, int root) {
    return start(calls.reduce(data, op, root));
  }

  /** Starts {@link ProcessGroup#broadcast(Tensor, int)}. */
  public Work<Outcome> broadcast(Tensor data, int root) {
    return start(calls.broadcast(data, root));
  }

  /** Starts {@link ProcessGroup#allGather(Tensor, Tensor)}. */
  public Work<Outcome> allGather(Tensor in, Tensor out) {
    return start(calls.allGather(in, out, null));
  }

  /** Starts {@link ProcessGroup#allGather(Tensor, Tensor, long[])}. */
  public Work<Outcome> allGather(Tensor in, Tensor out, long[] counts) {
    return start(calls.allGather(in, out, given(counts)));
  }

  /** Starts {@link ProcessGroup#reduceScatter(Tensor, Tensor, ReduceOp)}. */
  public Work<Outcome> reduceScatter(Tensor in, Tensor out, ReduceOp op) {
    return start(calls.reduceScatter(in, out, op, null));
  }

  /** Starts {@link ProcessGroup#reduceScatter(Tensor, Tensor, ReduceOp, long[])}. */
  public Work<Outcome> reduceScatter(Tensor in, Tensor out, ReduceOp op, long[] counts) {
    return start(calls.reduceScatter(in, out, op, given(counts)));
  }

  /** Starts {@link ProcessGroup#gather(Tensor, Tensor, int)}. */
  public Work<Outcome> gather(Tensor in, @Nullable Tensor out, int root) {
    return start(calls.gather(in, out, root, null));
  }

  /** Starts {@link ProcessGroup#gather(Tensor, Tensor, int, long[])}. */
  public Work<Outcome> gather(Tensor in, @Nullable Tensor out, int root, long[] counts) {
    return start(calls.gather(in, out, root, given(counts)));
  }

  /** Starts {@link ProcessGroup#scatter(Tensor, Tensor, int)}. */
  public Work<Outcome> scatter(@Nullable Tensor in, Tensor out, int root) {
    return start(calls.scatter(in, out, root, null));
  }

  /** Starts {@link ProcessGroup#scatter(Tensor, Tensor, int, long[])}. */
  public Work<Outcome> scatter(@Nullable Tensor in, Tensor out, int root, long[] counts) {
    return start(calls.scatter(in, out, root, given(counts)));
  }

  /** Starts {@link ProcessGroup#allToAll(Tensor, Tensor)}. */
  public Work<Outcome> allToAll(Tensor in, Tensor out) {
    return start(calls.allToAll(in, out, null, null));
  }

  /** Starts {@link ProcessGroup#allToAll(Tensor, long[], Tensor, long[])}. */
  public Work<Outcome> allToAll(Tensor in, long[] sendCounts, Tensor out, long[] recvCounts) {
    return start(calls.allToAll(in, out, given(sendCounts), given(recvCounts)));
  }

  /**
   * Starts {@link ProcessGroup#broadcastBytes}. The root's array belongs to it until it is done.
   */
  public Work<byte[]> broadcastBytes(byte @Nullable [] data, int root) {
    return start(calls.broadcastBytes(data, root));
  }

  /** Starts {@link ProcessGroup#allGatherBytes}. The array belongs to it until it is done. */
  public Work<SortedMap<Integer, byte[]>> allGatherBytes(byte[] data) {
    return start(calls.allGatherBytes(data));
  }

  /** Starts {@link ProcessGroup#allReduce(Tensor, Reduction)}. */
  public Work<Outcome> allReduce(Tensor data, Reduction op) {
    return start(calls.allReduce(data, data, op));
  }

  /** Starts {@link ProcessGroup#allReduce(Tensor, Tensor, Reduction)}. */
  public Work<Outcome> allReduce(Tensor in, Tensor out, Reduction op) {
    return start(calls.allReduce(in, out, op));
  }

  /** Starts {@link ProcessGroup#reduce(Tensor, Reduction, int)}. */
  public Work<Outcome> reduce(Tensor data, Reduction op, int root) {
    return start(calls.reduce(data, op, root));
  }

  /** Starts {@link ProcessGroup#scan(Tensor, Tensor, Reduction)}. */
  public Work<Outcome> scan(Tensor in, Tensor out, Reduction op) {
    return start(calls.scan(in, out, op));
  }

  /** Starts {@link ProcessGroup#exclusiveScan(Tensor, Tensor, Reduction)}. */
  public Work<Outcome> exclusiveScan(Tensor in, Tensor out, Reduction op) {
    return start(calls.exclusiveScan(in, out, op));
  }

  /** Starts {@link ProcessGroup#reduceScatter(Tensor, Tensor, Reduction)}. */
  public Work<Outcome> reduceScatter(Tensor in, Tensor out, Reduction op) {
    return start(calls.reduceScatter(in, out, op, null));
  }

  /** Starts {@link ProcessGroup#reduceScatter(Tensor, Tensor, Reduction, long[])}. */
  public Work<Outcome> reduceScatter(Tensor in, Tensor out, Reduction op, long[] counts) {
    return start(calls.reduceScatter(in, out, op, given(counts)));
  }

  /** Starts {@link ProcessGroup#allToAllDynamic(Tensor, long[])}. */
  public Work<Received> allToAllDynamic(Tensor in, long[] sendCounts) {
    return start(calls.allToAllDynamic(in, given(sendCounts)));
  }

  /** Starts {@link ProcessGroup#allGatherList(Tensor, List)}. */
  public Work<Outcome> allGatherList(Tensor in, List<Tensor> out) {
    return start(calls.allGatherList(in, out));
  }

  /** Starts {@link ProcessGroup#gatherList(Tensor, List, int)}. */
  public Work<Outcome> gatherList(Tensor in, @Nullable List<Tensor> out, int root) {
    return start(calls.gatherList(in, out, root));
  }

  /** Starts {@link ProcessGroup#reduceScatterList(List, Tensor, Reduction)}. */
  public Work<Outcome> reduceScatterList(List<Tensor> in, Tensor out, Reduction op) {
    return start(calls.reduceScatterList(in, out, op));
  }

  /** Starts {@link ProcessGroup#scatterList(List, Tensor, int)}. */
  public Work<Outcome> scatterList(@Nullable List<Tensor> in, Tensor out, int root) {
    return start(calls.scatterList(in, out, root));
  }

  /** Starts {@link ProcessGroup#allToAllList(List, List)}. */
  public Work<Outcome> allToAllList(List<Tensor> in, List<Tensor> out) {
    return start(calls.allToAllList(in, out));
  }

  /** Starts {@link ProcessGroup#barrier}. */
  public Work<Outcome> barrier() {
    return start(calls.barrier());
  }
}
