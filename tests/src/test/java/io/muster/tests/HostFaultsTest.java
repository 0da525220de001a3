package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.CollectiveMismatchException;
import io.muster.core.DType;
import io.muster.core.Message;
import io.muster.core.MusterException;
import io.muster.core.Outcome;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.RendezvousException;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.io.FileInputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * The program around Muster runs out of heap, descriptors or direct memory, or Muster's threads
 * throw.
 */
class HostFaultsTest {
  @TempDir Path folder;

  private String run(int status, int size, Class<?> main, String... options) throws Exception {
    List<String> args = new ArrayList<>(List.of("run", "-n", "" + size, "--fail-fast"));
    args.addAll(List.of(options));
    args.addAll(List.of("-cp", System.getProperty("java.class.path"), main.getName()));
    return Shell.muster(folder, status, args.toArray(String[]::new));
  }

  /** Each rank in turn fills its heap, while the other waits for it in a collective. */
  static final class FillsItsHeap {
    public static void main(String[] args) throws InterruptedException {
      try (ProcessGroup group =
          ProcessGroup.connect(
              GroupOptions.fromEnvironment().toBuilder()
                  .failureTimeout(Duration.ofSeconds(4))
                  .build())) {
        for (int rank = 0; rank < 2; rank++) {
          Work<Outcome> underWay = group.async().barrier();
          if (group.rank() == rank) {
            HostFaults.fillHeap(1000);
          }
          underWay.await();
          group.barrier();
        }
        Thread.sleep(4200); // Heartbeats must have come back, or the leases end.
        System.out.println("with " + group.barrier().contributors());
        assertThat(Thread.getAllStackTraces().keySet())
            .extracting(Thread::getName)
            .contains("muster-control", "muster-rendezvous", "muster-progress");
      }
    }
  }

  @Test
  void aRankGoesOnAfterItsProgramHasFilledTheHeapAndFreedIt() throws Exception {
    assertThat(run(0, 2, FillsItsHeap.class, "-J-Xmx64m"))
        .contains("[rank 0] with [0, 1]", "[rank 1] with [0, 1]")
        .doesNotContain("UncaughtExceptionHandler");
  }

  @ParameterizedTest
  @CsvSource({"true, AUTO", "false, AUTO", "true, TCP", "false, TCP"})
  void afterAnErrorInItsThreadsARankLeavesAtOnceAsIfItHadCrashed(
      boolean inControlThread, Transport transport) {
    Error error = new LinkageError("a class is missing");
    CountDownLatch othersAreDone = new CountDownLatch(1);
    // If the rank were only silent, dropping it would take ten minutes.
    LocalRanks.threads(
        2,
        options -> options.transport(transport).failureTimeout(Duration.ofMinutes(10)),
        group -> {
          group.barrier();
          if (group.rank() == 1) {
            assertThatThrownBy(() -> group.recv(Tensor.of(new int[1]), 0))
                .isInstanceOf(RankFailedException.class);
            assertThat(group.barrier().contributors()).containsExactly(1);
            othersAreDone.countDown();
            return;
          }
          Work<Message> waiting = group.irecv(Tensor.of(new int[1]), 1);
          if (inControlThread) {
            HostFaults.throwIntoControlThread(group, error);
          } else {
            HostFaults.throwIntoNode(group, error);
          }
          othersAreDone.await();
          assertThatThrownBy(waiting::await).isInstanceOf(MusterException.class).hasCause(error);
          assertThatThrownBy(group::barrier).hasMessageContaining("a class is missing");
        });
  }

  @Test
  void aLackOfMemoryOnTheControlThreadChangesNothing() {
    LocalRanks.threads(
        2,
        group -> {
          HostFaults.throwIntoControlThread(group, new OutOfMemoryError());
          assertThat(group.resume().contributors())
              .containsExactly(0, 1); // It takes control messages.
        });
  }

  /** Closing a tensor is the fault that a program can cause at any point of a collective. */
  @ParameterizedTest
  @CsvSource({"2, 250", "3, 250", "3, 2000", "3, 100000"})
  void aTensorThatIsClosedInACollectiveEndsItPromptlyEverywhere(int size, int count) {
    LocalRanks.threads(
        size,
        group -> {
          for (boolean gathers : List.of(false, true)) {
            Tensor whole = Tensor.allocate(DType.INT32, (long) count * size);
            Tensor own = Tensor.of(new int[gathers ? count : count * size]);
            Supplier<Work<Outcome>> call =
                () ->
                    gathers
                        ? group.async().allGather(own, whole)
                        : group.async().allReduce(own, whole, ReduceOp.SUM);
            if (group.rank() == 0) {
              Work<Outcome> work = call.get();
              whole.close();
              IntStream.range(1, size).forEach(rank -> group.send(Tensor.of(new int[1]), rank));
              assertThatThrownBy(work::await).hasMessageContaining("failed on this rank");
            } else {
              group.recv(Tensor.of(new int[1]), 0);
              Throwable failure = catchThrowable(() -> call.get().await());
              assertThat(failure == null || failure instanceof CollectiveMismatchException)
                  .as("%s", failure)
                  .isTrue();
              whole.close();
            }
            // No collective follows at once, so only the fault itself can have ended rank 0's call.
            if (group.rank() == 0) {
              IntStream.range(1, size).forEach(rank -> group.send(Tensor.of(new int[1]), rank));
            } else {
              group.recv(Tensor.of(new int[1]), 0);
            }
            assertThat(group.barrier().contributors()).hasSize(size);
          }
        });
  }

  static final class MakesAndClosesGroups {
    public static void main(String[] args) {
      for (int i = 0; i < 12; i++) {
        try (ProcessGroup group = ProcessGroup.connect()) {
          for (int j = 0; j < 60; j++) {
            try (ProcessGroup subgroup = group.subgroup(List.of(0, 1))) {
              subgroup.allReduce(Tensor.of(new float[j * 100]), ReduceOp.SUM);
            }
          }
        }
      }
      System.out.println("all made");
    }
  }

  @Test
  void closeFreesMemoryWithoutTheCollector() throws Exception {
    assertThat(
            run(
                0,
                2,
                MakesAndClosesGroups.class,
                "--transport",
                "tcp",
                "-J-XX:+DisableExplicitGC",
                "-J-XX:MaxDirectMemorySize=1m",
                "-J-Xmn400m"))
        .contains("[rank 0] all made");
  }

  /** Leaves rank 0 only so many descriptors. */
  static final class LacksDescriptors {
    public static void main(String[] args) throws IOException {
      LocalRanks.threads(1, ProcessGroup::barrier); // Opens the jars.
      List<FileInputStream> held = new ArrayList<>();
      try {
        while (System.getenv("RANK").equals("0")) {
          held.add(new FileInputStream("/dev/null"));
        }
      } catch (IOException full) {
        for (int i = 0; i < Integer.parseInt(args[0]); i++) {
          held.removeLast().close();
        }
      }
      try (ProcessGroup group = ProcessGroup.connect()) {
        System.out.println("connected " + group.barrier().contributors());
      } catch (RendezvousException e) {
        System.out.println(e.getMessage());
        System.exit(3);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 6, 9})
  void aLackOfDescriptorsIsOneErrorThatNamesTheLimit(int free) throws Exception {
    String script = "ulimit -n 200; exec \"$@\"";
    try (Shell job =
        new Shell(
            folder,
            Map.of(),
            "sh",
            "-c",
            script,
            "sh",
            Shell.MUSTER,
            "run",
            "-n",
            "4",
            "--fail-fast",
            "-cp",
            System.getProperty("java.class.path"),
            LacksDescriptors.class.getName(),
            "" + free)) {
      assertThat(job.finish(3).lines().filter(line -> line.startsWith("[rank 0]")))
          .singleElement()
          .asString()
          .contains("too many open files", "ulimit -n");
    }
  }
}
