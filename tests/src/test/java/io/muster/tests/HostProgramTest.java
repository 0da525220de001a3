package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.store.TensorStore;
import io.muster.testing.LocalRanks;
import io.muster.testing.RunningRanks;
import io.muster.tests.hosts.Cluster;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What the program around Muster, and its system, may have or lack. */
class HostProgramTest {
  private static final List<String> OWN_CLASSES =
      List.of(
          "io/netty/util/Version.class",
          "org/agrona/SemanticVersion.class",
          "com/google/gson/Gson.class");

  @TempDir Path folder;

  static final class PrintsItsLibraries {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        group.barrier();
        Stream.of(args).forEach(name -> System.out.println(ClassLoader.getSystemResource(name)));
      }
    }
  }

  @Test
  void theLauncherReplacesNoneOfTheProgramsLibraries() throws Exception {
    List<String> args =
        new ArrayList<>(
            List.of(
                "run",
                "-n",
                "2",
                "-cp",
                "lib:" + Fixtures.testClasses(),
                PrintsItsLibraries.class.getName()));
    for (String name : OWN_CLASSES) {
      Path file = folder.resolve("lib").resolve(name);
      Files.createDirectories(file.getParent());
      Files.writeString(file, "another version");
      args.add(name);
    }
    assertThat(Shell.muster(folder, 0, args.toArray(String[]::new)).lines())
        .hasSize(6)
        .allMatch(line -> line.contains(folder.getFileName() + "/lib/"));
    assertThat(Shell.muster(folder, 0, "classpath")).doesNotContain("netty", "prometheus");
  }

  @Test
  void theLauncherMakesNoSeparateGroupsUnderAnotherUnlessToldTo() throws Exception {
    Map<String, String> mpirun = Map.of("OMPI_COMM_WORLD_RANK", "1", "OMPI_COMM_WORLD_SIZE", "2");
    String main = PrintsItsLibraries.class.getName();
    try (Shell refused = new Shell(folder, mpirun, Shell.MUSTER, "run", "-n", "1", main);
        Shell told =
            new Shell(
                folder,
                mpirun,
                Shell.MUSTER,
                "run",
                "-n",
                "1",
                "--nnodes",
                "1",
                "-cp",
                Fixtures.testClasses(),
                main)) {
      assertThat(refused.finish(2)).contains("OMPI_COMM_WORLD_SIZE=2", "--nnodes");
      assertThat(told.finish(0)).isEmpty();
    }
  }

  static final class RunsLocalRanks {
    public static void main(String[] args) {
      LocalRanks.threads(2, group -> group.allReduce(Tensor.of(new float[1 << 20]), ReduceOp.SUM));
      LocalRanks.processes(2, PrintsItsLibraries.class);
      try (RunningRanks ranks = LocalRanks.start(2)) {
        ranks.run(1, PrintsItsLibraries.class);
        ranks.kill(1);
        ranks.run(0, PrintsItsLibraries.class);
      }
      try (TensorStore store = TensorStore.embedded()) {
        store.put("key", new byte[1]);
      }
      System.out.println("done");
    }
  }

  @Test
  void localRanksNeedNoSharedMemoryNoProcAndNoShell() throws Exception {
    Cluster.assumePossible();
    String home = System.getProperty("java.home");
    // Without /proc, Linux does not tell the JVM where its own libraries are.
    String script =
        """
        mkdir dev; for each in null urandom random; do touch dev/$each; mount --bind /dev/$each dev/$each; done
        mount --rbind dev /dev; touch no-shell; mount --bind no-shell /bin/sh; mount -t tmpfs none /proc
        LD_LIBRARY_PATH=%s/lib exec "$@"
        """
            .formatted(home);
    try (Shell shell =
        new Shell(
            folder,
            Map.of(),
            "unshare",
            "--mount",
            "bash",
            "-ec",
            script,
            "bash",
            home + "/bin/java",
            "--enable-native-access=ALL-UNNAMED",
            "-cp",
            System.getProperty("java.class.path"),
            RunsLocalRanks.class.getName())) {
      assertThat(shell.finish(0)).isEqualTo("done\n");
    }
  }
}
