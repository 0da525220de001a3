package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import io.muster.testing.RunningRanks;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** SIGTERM, and the grace period. */
class PreemptionTest {
  @TempDir Path folder;

  /**
   * Steps until its own hook says to stop. It then takes so many milliseconds to save, and uses the
   * group for that.
   */
  static final class SavesOnItsOwnHook {
    static volatile boolean stopping;

    public static void main(String[] args) throws InterruptedException {
      Runtime.getRuntime().addShutdownHook(new Thread(() -> stopping = true));
      try (ProcessGroup group = ProcessGroup.connect()) {
        System.out.println("asked: " + group.shutdownRequested());
        for (int[] stop = {0}; stop[0] == 0; Thread.sleep(10)) {
          stop[0] = stopping ? 1 : 0;
          group.allReduce(Tensor.of(stop), ReduceOp.MAX);
        }
        Thread.sleep(Long.parseLong(args[0]));
        System.out.println(
            "saved with "
                + group.barrier().contributors()
                + ", asked: "
                + group.shutdownRequested());
      }
      System.out.println("closed");
    }
  }

  private Shell launch(String options, Class<?> main, String... args) throws IOException {
    List<String> command = new ArrayList<>(List.of(Shell.MUSTER, "run"));
    command.addAll(List.of(options.split(" ", -1)));
    command.addAll(List.of("-cp", Fixtures.testClasses(), main.getName()));
    command.addAll(List.of(args));
    return new Shell(folder, Map.of(), command.toArray(String[]::new));
  }

  /** Without a grace period, the launcher would kill the ranks after five seconds. */
  @Test
  void ranksSaveTogetherAfterTheLauncherGetsSigterm() throws Exception {
    try (Shell job = launch("-n 2 --grace-period 1h", SavesOnItsOwnHook.class, "6000")) {
      job.await(output -> Shell.all("(asked: false)", output).size() == 2);
      job.signal("TERM");
      String output = job.finish(143);
      assertThat(Shell.all("(saved with .0, 1., asked: true)", output)).as(output).hasSize(2);
      assertThat(Shell.all("(closed)", output)).hasSize(2);
    }
  }

  /** Steps until it is alone, or is asked to stop. */
  static final class LeavesWhenAsked {
    public static void main(String[] args) throws InterruptedException {
      try (ProcessGroup group = ProcessGroup.connect()) {
        System.out.println("pid " + ProcessHandle.current().pid());
        while (!group.shutdownRequested() && group.barrier().contributors().size() > 1) {
          Thread.sleep(10);
        }
      }
    }
  }

  @Test
  void aRankThatLeavesOnSigtermScalesTheJobDown() throws Exception {
    try (Shell job = launch("-n 2 --max-restarts 3 --grace-period 1h", LeavesWhenAsked.class)) {
      job.await(output -> Shell.all("(pid \\d+)\n", output).size() == 2);
      Shell.signal(Long.parseLong(Shell.all("1] pid (\\d+)", job.output()).getFirst()), "TERM");
      assertThat(job.finish(0))
          .contains("rank 1 has left the group on SIGTERM")
          .doesNotContain("restarting");
    }
  }

  /**
   * Never closes its group. Rank 0 returns, rank 1 exits, rank 2 exits after SIGTERM, and rank 3
   * ignores that.
   */
  static final class NeverCloses {
    public static void main(String[] args) throws InterruptedException {
      GroupOptions options = GroupOptions.fromEnvironment();
      ProcessGroup group =
          ProcessGroup.connect(
              options.rank() < 3
                  ? options
                  : options.toBuilder().gracePeriod(Duration.ofMillis(200)).build());
      System.out.println("connected");
      while (group.rank() == 3 || (group.rank() == 2 && !group.shutdownRequested())) {
        Thread.sleep(10);
      }
      if (group.rank() > 0) {
        System.exit(0);
      }
    }
  }

  @Test
  void theWaitEndsWithTheProgramOrWithTheGracePeriod() {
    try (RunningRanks ranks =
        LocalRanks.start(4, options -> options.gracePeriod(Duration.ofHours(1)))) {
      ranks.runAll(NeverCloses.class);
      for (int rank = 2; rank < 4; rank++) {
        ranks.awaitOutput(rank, "connected");
        ranks.terminate(rank);
      }
      assertThat(IntStream.range(0, 4).map(ranks::awaitExit)).containsExactly(0, 0, 143, 143);
    }
  }

  static final class SavesForEver {
    public static void main(String[] args) throws InterruptedException {
      try (ProcessGroup _ = ProcessGroup.connect()) {
        System.out.println("connected");
        Thread.currentThread().join();
      }
    }
  }

  @Test
  void aGracePeriodThatRunsOutIsReported() throws Exception {
    try (Shell job = launch("-n 1 --grace-period 100ms", SavesForEver.class)) {
      job.await(output -> output.contains("connected"));
      job.signal("TERM");
      assertThat(job.finish(143)).contains("grace period of 100ms, and may not have saved");
    }
  }
}
