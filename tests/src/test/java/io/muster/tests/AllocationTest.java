package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Blocking operations allocate nothing in the steady state, with the flight recorder always on. */
class AllocationTest {
  private static final int REPETITIONS = 300;

  /** The ranks' JVMs have no optimizing compiler, so no escape analysis can hide an allocation. */
  @Test
  void blockingOperationsLeaveNoGarbage() {
    LocalRanks.processes(2, Rank.class);
  }

  static final class Rank {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        check(group, 8);
        check(group, 9000);
        Tensor onSharedBuffer = Tensor.of(new float[100_000]);
        assertThat(leastBytesAllocatedBy(() -> group.allReduce(onSharedBuffer, ReduceOp.MAX)))
            .isZero();
      }
    }

    private static void check(ProcessGroup group, int count) {
      Tensor block = Tensor.of(new float[count]);
      Tensor whole = Tensor.of(new float[2 * count]);
      Tensor other = Tensor.of(new float[2 * count]);
      List<Tensor> mixed = List.of(block, Tensor.of(new long[3]), whole);
      long[] counts = {count, count};
      Map<String, Runnable> calls = new LinkedHashMap<>();
      calls.put("allReduce", () -> group.allReduce(block, ReduceOp.MAX));
      calls.put("allReduce out of place", () -> group.allReduce(whole, other, ReduceOp.MAX));
      calls.put("allReduceAll", () -> group.allReduceAll(mixed, ReduceOp.MAX));
      calls.put("reduceScatter", () -> group.reduceScatter(whole, block, ReduceOp.MAX));
      calls.put("broadcast", () -> group.broadcast(block, 0));
      calls.put("allGather", () -> group.allGather(block, whole));
      calls.put("gather", () -> group.gather(block, whole, 1, counts));
      calls.put("allToAll", () -> group.allToAll(whole, counts, other, counts));
      calls.put("barrier", group::barrier);
      calls.put("ping-pong", () -> pingPong(group, block));
      calls.forEach(
          (name, call) ->
              assertThat(leastBytesAllocatedBy(call)).as("%s of %d", name, count).isZero());
    }

    private static void pingPong(ProcessGroup group, Tensor data) {
      for (int sender = 0; sender < 2; sender++) {
        if (sender == group.rank()) {
          group.send(data, 1 - sender);
        } else {
          group.recv(data, sender);
        }
      }
    }

    /**
     * Returns the fewest bytes that any of many calls allocated. It takes the minimum because the
     * first call allocates, and so does a call in which the rank sleeps.
     */
    private static long leastBytesAllocatedBy(Runnable call) {
      long least = Long.MAX_VALUE;
      for (int i = 0; i < REPETITIONS; i++) {
        long before = Fuzz.allocatedBytes();
        call.run();
        least = Math.min(least, Fuzz.allocatedBytes() - before);
      }
      return least;
    }
  }
}
