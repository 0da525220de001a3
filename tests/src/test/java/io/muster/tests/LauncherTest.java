package io.muster.tests;

import static io.muster.tests.Fixtures.eventually;
import static io.muster.tests.Shell.all;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.muster.ProcessGroup;
import io.muster.spawn.Jvm;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** {@code bin/muster}, from a folder outside the checkout. */
class LauncherTest {
  private static final String PROGRAM =
      """
      import io.muster.*;
      import io.muster.core.*;

      void main(String[] args) throws Exception {
        try (ProcessGroup group = ProcessGroup.connect()) {
          float[] sum = new float[50_000];
          Arrays.fill(sum, group.rank() + 1);
          group.allReduce(Tensor.of(sum), ReduceOp.SUM);
          IO.print("half\\r");
          IO.println("sum " + sum[49_999] + " " + List.of(args) + " pid " + ProcessHandle.current().pid());
          if (args[0].equals("fail") && group.rank() == 1) System.exit(3);
          if (!args[0].equals("end")) Thread.sleep(Duration.ofMinutes(4));
        }
      }
      """;

  @TempDir Path folder;

  @TempDir static Path classes;

  /** Compiling the source file in every rank would take longer than the tests. */
  @BeforeAll
  static void compileProgram() throws IOException {
    Path source = Files.writeString(classes.resolve("Sum.java"), PROGRAM);
    assertThat(
            ToolProvider.getSystemJavaCompiler()
                .run(null, null, null, "-cp", Jvm.classPath(), source.toString()))
        .isZero();
  }

  @BeforeEach
  void copyProgram() throws IOException {
    for (String file : List.of("Sum.java", "Sum.class")) {
      Files.copy(classes.resolve(file), folder.resolve(file));
    }
  }

  @Test
  void theDemoRuns() throws Exception {
    String output = Shell.muster(folder, 0, "demo");
    assertThat(output)
        .contains("[rank 0] ring: sent 100 to rank 1, received 103 from rank 3")
        .contains("signal 9", "over ranks [0, 1, 3]", "[rank 2] rejoined")
        .doesNotContain("TCP");
    assertThat(all("(WARNING)", output)).hasSize(3);
    List<String> hashes = all("identical weights (\\w+)", output);
    assertThat(hashes).hasSize(4).containsOnly(hashes.getFirst());
  }

  @Test
  @Tag("slow")
  void fashionMnistIsLearnt() throws Exception {
    assumeTrue(
        System.getenv("CI") != null || Files.exists(Path.of("/usr/share/datasets/fashion-mnist")),
        "needs Debian's dataset-fashion-mnist");
    String output = Shell.muster(folder, 0, "run", "-n", "4", "io.muster.examples.FashionMnist");
    assertThat(all("test accuracy ([.0-9]+)", output))
        .hasSize(4)
        .allMatch(accuracy -> Double.parseDouble(accuracy) >= 0.82);
    List<String> hashes = all("identical weights (\\w+)", output);
    assertThat(hashes).hasSize(4).containsOnly(hashes.getFirst());
  }

  @Test
  void runsASourceFileAndPassesItsArguments() throws Exception {
    assertThat(Shell.muster(folder, 0, "run", "-n", "2", "Sum.java", "end", "-n", "--help"))
        .contains("[rank 0] sum 3.0 [end, -n, --help]", "[rank 1] half\r", "[rank 1] sum 3.0");
  }

  @Test
  void aFailedRankIsNamedAndTheRestAreStopped() throws Exception {
    String output = Shell.muster(folder, 3, "run", "-n", "2", "--fail-fast", "Sum", "fail");
    assertThat(output).containsPattern("muster: rank 1 .*status 3");
    assertAllGone(output);
  }

  /**
   * Counts the ranks until there are as many as its argument says. Rank 1 fails once, if told to.
   */
  static final class Counter {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        if (group.isMember() && group.rank() == 1 && args.length > 1) {
          Runtime.getRuntime().halt(3);
        }
        group.join();
        while (group.barrier().contributors().size() != Integer.parseInt(args[0])) {
          group.admitWaiting();
        }
        System.out.println("done as " + group.rank() + " of " + group.view().active());
      }
    }
  }

  private String[] counter(String options, String args) {
    return Stream.of(
            Stream.of(Shell.MUSTER, "run", "-cp", Fixtures.testClasses()),
            Stream.of((options + " " + Counter.class.getName() + " " + args).split(" ", -1)))
        .flatMap(part -> part)
        .toArray(String[]::new);
  }

  @ParameterizedTest
  @CsvSource({
    "-n 3, 2 fail, 3, 'of [0, 2]'",
    "-n 3 --max-restarts 1, 3 fail, 0, 'done as 1 of [0, 1, 2]'"
  })
  void survivorsGoOnAndTheStatusIsOfEachSlotsLastProcess(
      String options, String args, int status, String expected) throws Exception {
    try (Shell shell = new Shell(folder, Map.of(), counter(options, args))) {
      assertThat(shell.finish(status))
          .contains(expected)
          .containsPattern("muster: rank 1 .*status 3");
    }
  }

  @Test
  void ranksCanBeAddedToARunningJob() throws Exception {
    String rendezvous = "--rendezvous tcp://localhost:" + Fixtures.freePort();
    try (Shell added = new Shell(folder, Map.of(), counter("--join -n 2 " + rendezvous, "4"));
        Shell job = new Shell(folder, Map.of(), counter("-n 2 " + rendezvous, "4"))) {
      assertThat(added.finish(0)).contains("done as 2 of [0, 1, 2, 3]", "done as 3");
      assertThat(job.finish(0)).contains("done as 0 of [0, 1, 2, 3]");
    }
  }

  @Test
  void aRankThatFailsBeforeTheGroupExistsStopsTheJob() throws Exception {
    assertThat(Shell.muster(folder, 1, "run", "-n", "2", "--max-restarts", "3", "NoSuchClass"))
        .contains("NoSuchClass")
        .doesNotContain("restarting");
  }

  @ParameterizedTest
  @ValueSource(strings = {"INT", "TERM", "KILL"})
  void aSignalToTheLauncherLeavesNoOrphan(String signal) throws Exception {
    // A test runner in the background may have SIGINT ignored, which children inherit.
    try (Shell shell =
        new Shell(
            folder,
            Map.of(),
            "env",
            "--default-signal=INT",
            Shell.MUSTER,
            "run",
            "-n",
            "2",
            "Sum",
            "stay")) {
      eventually("both ranks run", () -> all("pid (\\d+)\n", shell.output()).size() == 2);
      assertListensOnLoopbackOnly(shell.process.toHandle());
      Shell.signal(shell.process.pid(), signal);
      assertAllGone(shell.finish(Map.of("INT", 130, "TERM", 143, "KILL", 137).get(signal)));
    }
  }

  @Test
  void aLocalJobGetsASecretThatNoCommandLineOrLogShows() throws Exception {
    String rendezvous = "tcp://localhost:" + Fixtures.freePort();
    try (Shell job =
        new Shell(
            folder,
            Map.of(),
            Shell.MUSTER,
            "run",
            "-n",
            "2",
            "--rendezvous",
            rendezvous,
            "Sum",
            "stay")) {
      job.await(output -> all("pid (\\d+)\n", output).size() == 2);
      Path environment = Path.of("/proc", all("pid (\\d+)", job.output()).getFirst(), "environ");
      String secret = all("MUSTER_SECRET=(\\w{32,})", Files.readString(environment)).getFirst();
      for (ProcessHandle process : job.process.descendants().toList()) {
        assertThat(Path.of("/proc/" + process.pid() + "/cmdline")).content().doesNotContain(secret);
      }
      String[] status = {Shell.MUSTER, "status", "--rendezvous", rendezvous};
      try (Shell owner = new Shell(folder, Map.of(), status);
          Shell stranger = new Shell(folder, Map.of("MUSTER_SECRET", "a guess"), status)) {
        assertThat(owner.finish(0)).contains("2 of 2 slots").doesNotContain(secret);
        assertThat(stranger.finish(1)).contains("MUSTER_SECRET").doesNotContain("slots", secret);
      }
      job.process.destroy();
      assertThat(job.finish(143)).doesNotContain(secret);
    }
  }

  private static void assertAllGone(String output) throws Exception {
    for (String pid : all("\\] sum .* pid (\\d+)", output)) {
      Path statm = Path.of("/proc", pid, "statm");
      eventually(
          pid + " has ended",
          () ->
              catchThrowable(() -> assertThat(Files.readString(statm)).doesNotStartWith("0 "))
                  != null);
      assertThat(Fixtures.sharedMemoryOf(Long.parseLong(pid))).isEmpty();
    }
  }

  private static void assertListensOnLoopbackOnly(ProcessHandle launcher) throws IOException {
    Set<String> sockets = new HashSet<>();
    for (ProcessHandle process : Stream.concat(Stream.of(launcher), launcher.children()).toList()) {
      for (File descriptor : new File("/proc/" + process.pid() + "/fd").listFiles()) {
        var _ =
            catchThrowable(
                () -> sockets.add(Files.readSymbolicLink(descriptor.toPath()).toString()));
      }
    }
    List<String> addresses = new ArrayList<>();
    for (String table :
        List.of("/proc/net/tcp", "/proc/net/tcp6", "/proc/net/udp", "/proc/net/udp6")) {
      for (String line :
          Files.exists(Path.of(table)) ? Files.readAllLines(Path.of(table)) : List.<String>of()) {
        String[] fields = line.strip().split(" +", -1);
        if (sockets.contains("socket:[" + fields[9] + "]")) {
          addresses.add(fields[1]);
        }
      }
    }
    assertThat(addresses).isNotEmpty().allMatch(address -> address.contains("0100007F:"));
  }

  @Test
  void plainJavaWorksWithoutFlags() throws Exception {
    String classPath = Shell.muster(folder, 0, "classpath").strip();
    assertThat(Shell.muster(folder, 0, "jvm-options"))
        .contains("jdk.internal.misc", "--enable-native-access");
    assertThat(Shell.plainJava(folder, "-cp", classPath, "Sum.java", "end"))
        .allSatisfy(output -> assertThat(output).contains("sum 3.0").doesNotContain("WARNING"));
  }

  @ParameterizedTest
  @CsvSource({"auto, 8m, 6, 0", "ipc, 64m, 4, 0", "auto, 4k, 2, 2"})
  void smallSharedMemoryWorks(String transport, String bytes, int size, int warnings)
      throws Exception {
    try (Shell probe =
        new Shell(folder, Map.of(), "sh", "-c", "unshare -m mount -t tmpfs none /dev/shm")) {
      assumeTrue(probe.process.waitFor() == 0, "needs to mount a tmpfs");
    }
    String script =
        "mount -t tmpfs -o size=$1 none /dev/shm && \"$0\" run -n $2 --transport $3 Sum end && ls"
            + " -A /dev/shm";
    try (Shell shell =
        new Shell(
            folder,
            Map.of(),
            "unshare",
            "-m",
            "sh",
            "-c",
            script,
            Shell.MUSTER,
            bytes,
            "" + size,
            transport)) {
      String output = shell.finish(0);
      assertThat(all("(WARNING.*too small)", output)).hasSize(warnings);
      assertThat(output).contains("[rank 1] sum").doesNotContain("muster-");
    }
  }

  @Test
  void benchChecksAndPrintsEachSize() throws Exception {
    String output =
        Shell.muster(
            folder,
            0,
            "bench",
            "batch_ring",
            "-n",
            "2",
            "-J-XX:TieredStopAtLevel=4",
            "--sizes",
            "8,64KiB",
            "--csv");
    assertThat(output.lines())
        .hasSize(3)
        .first()
        .isEqualTo("op,ranks,bytes,time_us,algbw_gbs,busbw_gbs,wrong");
    assertThat(all("(\\w+,2,\\d+),.*,0\n", output))
        .containsExactly("batch_ring,2,8", "batch_ring,2,65536");
  }

  @Test
  void benchRefusesATuningThatDoesNotExist() throws Exception {
    assertThat(Shell.muster(folder, 2, "bench", "--tuning", "algorithm=ring"))
        .contains("Unknown algorithm \"ring\"", "reduce_scatter_all_gather");
  }

  @Test
  void ranksWithDifferentTuningsGetAMismatchThatNamesThem() throws Exception {
    Path source =
        Files.writeString(
            folder.resolve("Tuned.java"),
            """
            void main() {
              if (System.getenv("RANK").equals("1")) {
                System.setProperty("muster.internal.tuning", "algorithm=chain");
              }
              try (var group = io.muster.ProcessGroup.connect()) {
                group.barrier();
              }
            }
            """);
    assertThat(Shell.muster(folder, 1, "run", "-n", "2", source.toString()))
        .contains("rank 0 called barrier(); rank 1 called barrier() tuned with {algorithm=chain}");
  }

  @ParameterizedTest
  @CsvSource({
    "status, --rendezvous",
    "run Sum.java, -n N",
    "run -n 2 Nope.java, no source file",
    "bench --sizes 1x, like 8",
    "bench --sizes 6, multiple of 4",
    "run -n 2 --nnodes 2 --node-rank 0 Sum.java, needs a --rendezvous",
    "run -n 2 --transport rdma Sum.java, rdma"
  })
  void badUsageSaysTheFix(String args, String fix) throws Exception {
    assertThat(Shell.muster(folder, 2, args.split(" ", -1))).contains(fix).doesNotContain("\tat ");
  }

  static final class DiesInTheLastStep {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        if (!group.isMember()) {
          group.join();
        }
        group.barrier();
        if (group.rank() == 1) {
          Runtime.getRuntime().halt(9);
        }
        group.barrier();
      }
    }
  }

  @Test
  void aJobSucceedsIfTheOthersFinishBeforeADeadRankIsReplaced() throws Exception {
    String output =
        Shell.muster(
            folder,
            0,
            "run",
            "-n",
            "2",
            "--max-restarts",
            "1",
            "-cp",
            Fixtures.testClasses(),
            DiesInTheLastStep.class.getName());
    assertThat(output)
        .contains("rank 1 (pid")
        .doesNotContain("Exception")
        .containsAnyOf("before the replacement for rank 1 could join", "have finished without it");
  }
}
