package io.muster.group.runtime;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.OperationTimeoutException;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * Hands the driver's place between callers and the background thread as often as it can, on two
 * real ranks. A lost hand-over leaves an operation that nobody drives, and so ends in a time-out.
 */
class ProgressEngineStressTest {
  private static final int THREADS = 3;
  private static final int EXCHANGES = 1500;
  private static final long LIMIT_SECONDS = 60;

  /** The ways in which a thread can wait for a receive. */
  private enum Wait {
    /** It drives, or waits beside the driver. */
    BLOCKING,
    /** It keeps taking the driver's place and giving it up. */
    SHORT_AWAITS,
    /** It never drives, so another thread must. */
    FUTURE
  }

  @ParameterizedTest
  @EnumSource(
      value = Transport.class,
      names = {"AUTO", "TCP"})
  void everyOperationIsDrivenToItsEnd(Transport transport, @TempDir Path folder) throws Exception {
    ExecutorService threads = Executors.newCachedThreadPool();
    GroupOptions.Builder options =
        GroupOptions.builder()
            .size(2)
            .rendezvous(folder.resolve("job").toUri())
            .transport(transport);
    GroupOptions first = options.rank(0).build();
    GroupOptions second = options.rank(1).build();
    Future<ProcessGroup> connecting = threads.submit(() -> ProcessGroup.connect(first));
    try (ProcessGroup one = ProcessGroup.connect(second);
        ProcessGroup zero = connecting.get()) {
      List<Future<?>> loops = new ArrayList<>();
      for (ProcessGroup group : List.of(zero, one)) {
        loops.add(threads.submit(() -> allReduces(group)));
        for (int i = 0; i < THREADS; i++) {
          int tag = i;
          loops.add(threads.submit(() -> exchanges(group, tag)));
        }
      }
      for (Future<?> loop : loops) {
        loop.get(LIMIT_SECONDS, TimeUnit.SECONDS);
      }
      assertThat(zero.stats().receives()).isEqualTo(THREADS * EXCHANGES);
    } finally {
      threads.shutdown();
    }
  }

  private static void allReduces(ProcessGroup group) {
    for (int i = 0; i < EXCHANGES / 2; i++) {
      int[] data = {i + group.rank()};
      if (i % 2 == 0) {
        group.allReduce(Tensor.of(data), ReduceOp.SUM);
      } else {
        group.async().allReduce(Tensor.of(data), ReduceOp.SUM).future().join();
      }
      assertThat(data).containsExactly(2 * i + 1);
    }
  }

  private static void exchanges(ProcessGroup group, int tag) {
    long seed = 2L * tag + group.rank();
    Random random = new Random(seed);
    int peer = 1 - group.rank();
    for (int i = 0; i < EXCHANGES; i++) {
      int[] received = new int[2];
      group.send(Tensor.of(new int[] {tag, i}), peer, tag);
      switch (Wait.values()[random.nextInt(Wait.values().length)]) {
        case BLOCKING -> group.recv(Tensor.of(received), peer, tag);
        case SHORT_AWAITS -> awaitInSteps(group.irecv(Tensor.of(received), peer, tag));
        case FUTURE -> group.irecv(Tensor.of(received), peer, tag).future().join();
      }
      assertThat(received).as("seed %d", seed).containsExactly(tag, i);
    }
  }

  private static void awaitInSteps(Work<?> work) {
    while (!work.isDone()) {
      try {
        work.await(Duration.ofNanos(50_000));
      } catch (OperationTimeoutException stillWaiting) {
        // The receive goes on.
      }
    }
  }
}
