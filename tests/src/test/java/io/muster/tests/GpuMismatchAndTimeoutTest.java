package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.P2pOp;
import io.muster.Transport;
import io.muster.core.CollectiveMismatchException;
import io.muster.core.DType;
import io.muster.core.MusterException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.time.Duration;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Stream;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.JCudaDriver;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Collectives on GPU tensors that fail although all ranks stay alive. */
class GpuMismatchAndTimeoutTest implements WithGpu {
  private static void assertIntact(Tensor data, int rank) {
    assertThat(Place.bytesOf(data))
        .isEqualTo(Place.bytesOf(Tensor.of(Fixtures.pattern((int) data.count(), rank))));
  }

  @Test
  void callsThatDifferAreAMismatch() {
    LocalRanks.threads(
        2,
        group -> {
          try (OnGpu gpu = OnGpu.ofRank(group.rank())) {
            int rank = group.rank();
            Tensor host = Tensor.of(Fixtures.pattern(100_000, rank));
            Tensor data = gpu.take(host);
            assertThatThrownBy(() -> group.allReduce(data.slice(0, 4L + 4L * rank), ReduceOp.SUM))
                .isInstanceOf(CollectiveMismatchException.class)
                .hasMessageContainingAll("4 x INT32", "8 x INT32");
            assertThatThrownBy(() -> group.allReduce(rank == 0 ? data : host, ReduceOp.SUM))
                .isInstanceOf(CollectiveMismatchException.class)
                .hasMessageContaining("on a GPU");
            Tensor out = gpu.zeros(DType.INT32, rank);
            assertThatThrownBy(
                    () -> group.allToAll(data.slice(0, 0), new long[2], out, new long[] {rank, 0}))
                .isInstanceOf(CollectiveMismatchException.class);
            assertThatThrownBy(() -> group.allReduce(host, data, ReduceOp.SUM))
                .hasMessageContaining("Put all its tensors on the host, or on one GPU");
            assertThatThrownBy(() -> group.allReduceAll(List.of(data, host), ReduceOp.SUM))
                .hasMessageContaining("on one GPU");
            assertThatThrownBy(
                    () -> group.allReduceAll(List.of(data, data.slice(5, 1)), ReduceOp.SUM))
                .hasMessageContaining("overlap");
            assertIntact(data, rank);
            Exercise.allReduce(100_000, 1).check(group, gpu);
          }
        });
  }

  @Test
  void aStreamThatNeverReachesTheCollectiveIsATimeout() {
    StandIn.assumeInUse();
    LocalRanks.threads(
        2,
        options -> options.timeout(Duration.ofSeconds(4)).transport(Transport.TCP),
        group -> {
          try (OnGpu gpu = new OnGpu(group.rank())) {
            // A first collective allocates buffers, which the timeout must not free.
            Exercise.allReduce(100_000, 1).check(group, gpu);
            Tensor data = gpu.take(Tensor.of(Fixtures.pattern(100_000, group.rank())));
            StandIn.hold(gpu.rawStream(), group.rank() == 1);
            assertThatThrownBy(() -> group.allReduce(data, ReduceOp.SUM))
                .isInstanceOf(OperationTimeoutException.class);
            StandIn.hold(gpu.rawStream(), false);
            assertIntact(data, group.rank());
            Exercise.allReduce(100_000, 1).check(group, gpu);
          }
        });
  }

  @Test
  void aSmallAllReduceWaitsForTheDeviceAtMostThreeTimes() {
    StandIn.assumeInUse();
    LocalRanks.threads(
        2,
        group -> {
          try (OnGpu gpu = new OnGpu(group.rank())) {
            Tensor data = gpu.take(Tensor.of(new int[] {1, 2}));
            for (int call = 0; call < 20; call++) {
              StandIn.takeWaits(gpu.device);
              group.allReduce(data, ReduceOp.MAX);
              assertThat(StandIn.takeWaits(gpu.device)).isBetween(2L, 3L);
            }
          }
        });
  }

  @Test
  void noRoomForTheUndoCopyFailsOnlyThatCall() {
    StandIn.assumeInUse();
    LocalRanks.threads(
        2,
        group -> {
          try (OnGpu gpu = new OnGpu(group.rank())) {
            Tensor data = gpu.take(Tensor.of(Fixtures.pattern(100_000, group.rank())));
            long[] free = new long[1];
            StandIn.count(StandIn.Memory.DEVICE); // Waits for what earlier groups are freeing.
            gpu.call(() -> JCudaDriver.cuMemGetInfo(free, new long[1]));
            CUdeviceptr filler = new CUdeviceptr();
            gpu.call(() -> JCudaDriver.cuMemAlloc(filler, group.rank() == 0 ? 1 : free[0]));
            assertThatThrownBy(() -> group.allReduce(data, ReduceOp.SUM))
                .hasMessageContaining(
                    "GPU 1 has 0 MiB free, but the copy that lets a collective be undone needs 2"
                        + " MiB");
            gpu.call(() -> JCudaDriver.cuMemFree(filler));
            assertIntact(data, group.rank());
            Exercise.allReduce(100_000, 1).check(group, gpu);
          }
        });
  }

  /**
   * Makes rank 1's first CUDA call of an all-reduce fail, then in a new all-reduce its second, and
   * so on until an all-reduce makes too few calls to reach the failure.
   */
  @ParameterizedTest
  @EnumSource(names = {"AUTO", "TCP"})
  void everyFailedCudaCallIsNoticedAndLosesNothing(Transport transport) {
    StandIn.assumeInUse();
    LocalRanks.threads(
        2,
        options -> options.transport(transport),
        group -> {
          try (OnGpu gpu = new OnGpu(group.rank())) {
            // Exports the staging rings first, because a failure to export is only a warning.
            Exercise.allReduce(20_000, 1).check(group, gpu);
            Tensor data = gpu.take(Tensor.of(Fixtures.pattern(20_000, group.rank())));
            int nth = 0;
            for (boolean failed = true; failed; ) {
              assertIntact(data, group.rank());
              nth++;
              if (group.rank() == 1) {
                StandIn.failCall(1, nth);
              }
              try {
                group.allReduce(data, ReduceOp.MAX);
                failed = false;
              } catch (MusterException e) {
                assertThat(e).hasMessageContaining("on GPU 1 with CUDA_ERROR_UNKNOWN");
              }
            }
            assertThat(group.rank() == 0 || StandIn.failCall(1, 0) > 0)
                .as("no failure went unnoticed")
                .isTrue();
            assertThat(nth).isGreaterThan(15);
            assertIntact(data, 1);
          }
        });
  }

  @ParameterizedTest
  @EnumSource(names = {"AUTO", "TCP"})
  void closingAGroupFreesItsMemory(Transport transport) {
    StandIn.assumeInUse();
    Supplier<List<Long>> held =
        () -> Stream.of(StandIn.Memory.values()).map(StandIn::count).toList();
    try (OnGpu gpu = new OnGpu(0)) {
      gpu.take(Tensor.of(new int[1])); // The process keeps one pinned buffer for such copies.
    }
    List<Long> before = held.get();
    LocalRanks.threads(
        2,
        options -> options.transport(transport),
        group -> {
          try (OnGpu gpu = new OnGpu(0)) {
            Exercise.allReduce(100_000, 1).check(group, gpu);
            int peer = 1 - group.rank();
            group
                .batch(
                    List.of(
                        P2pOp.send(gpu.zeros(DType.INT8, 1 << 20), peer),
                        P2pOp.recv(gpu.zeros(DType.INT8, 1 << 20), peer)))
                .forEach(Work::await);
          }
        });
    assertThat(held.get()).isEqualTo(before);
  }
}
