package io.muster.launcher.bench;

import io.muster.P2pOp;
import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import java.util.List;

/**
 * An operation to time, and what it must do to tensors in which rank {@code r} has {@code r + 1}.
 */
public enum Benchmark {
  /** In place, SUM. */
  ALL_REDUCE,
  /** From rank 0. */
  BROADCAST,
  BARRIER,
  /** Ping-pong between ranks 0 and 1. The time is for one way. */
  SEND_RECV,
  /** Each rank sends to the next and receives from the previous, in one batch. */
  BATCH_RING;

  /** Runs it once. Only the benchmarks that {@link #hasSeparateOutput} use {@code out}. */
  void run(ProcessGroup group, Tensor data, Tensor out) {
    switch (this) {
      case ALL_REDUCE -> group.allReduce(data, ReduceOp.SUM);
      case BROADCAST -> group.broadcast(data, 0);
      case BARRIER -> group.barrier();
      case SEND_RECV -> pingPong(group, data);
      case BATCH_RING ->
          group
              .batch(
                  List.of(
                      P2pOp.send(data, (group.rank() + 1) % group.size()),
                      P2pOp.recv(out, previous(group))))
              .forEach(Work::await);
    }
  }

  private static void pingPong(ProcessGroup group, Tensor data) {
    if (group.rank() == 0) {
      group.send(data, 1);
      group.recv(data, 1);
    } else if (group.rank() == 1) {
      group.recv(data, 0);
      group.send(data, 0);
    }
  }

  private static int previous(ProcessGroup group) {
    return Math.floorMod(group.rank() - 1, group.size());
  }

  boolean hasSeparateOutput() {
    return this == BATCH_RING;
  }

  /** Returns what this rank must have after one run. */
  long expected(ProcessGroup group) {
    return switch (this) {
      case ALL_REDUCE -> group.size() * (group.size() + 1L) / 2;
      case BROADCAST -> 1;
      case BARRIER -> group.rank() + 1;
      case SEND_RECV -> group.rank() < 2 ? 1 : group.rank() + 1;
      case BATCH_RING -> previous(group) + 1;
    };
  }

  /** Returns how many timed operations one run is. */
  int trips() {
    return this == SEND_RECV ? 2 : 1;
  }

  /** Returns bus bandwidth over algorithm bandwidth, as nccl-tests defines it. */
  double busFactor(int ranks) {
    return this == ALL_REDUCE ? 2.0 * (ranks - 1) / ranks : 1;
  }
}
