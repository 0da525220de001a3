package io.muster.tests.hosts;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.muster.examples.Demo;
import io.muster.examples.Preemptible;
import io.muster.spawn.Jvm;
import io.muster.tests.Shell;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The demo's program under the real torchrun and mpirun, and under srun's variables. */
class OtherLaunchersTest {
  private static final List<String> DEMO =
      Jvm.command(List.of(), Jvm.classPath(), Demo.class.getName(), List.of());
  private static final Map<String, String> SECRET = Map.of("MUSTER_SECRET", SteadyJob.SECRET);

  @TempDir Path folder;

  @BeforeAll
  static void needsHosts() throws Exception {
    Cluster.assumePossible();
  }

  /** Returns a launcher from {@code benchmarks/peers}. */
  static Path launcher(String name) {
    Path program = Path.of(System.getenv().getOrDefault("MUSTER_PEERS", "/nowhere"), "bin", name);
    assumeTrue(Files.isExecutable(program), "needs MUSTER_PEERS=$(benchmarks/peers)");
    return program;
  }

  /** Returns a command line that runs the demo under a launcher. */
  private static List<String> under(String launcher, String options) {
    return under(launcher, options, DEMO);
  }

  private static List<String> under(String launcher, String options, List<String> command) {
    return Stream.of(
            List.of(launcher(launcher).toString()), List.of(options.split(" ", -1)), command)
        .flatMap(List::stream)
        .toList();
  }

  private static void assertTrained(int ranks, List<Shell> launchers) throws Exception {
    StringBuilder output = new StringBuilder();
    for (Shell launcher : launchers) {
      output.append(launcher.finish(0));
    }
    List<String> digests = Shell.all("identical weights (\\w{8})", output.toString());
    assertThat(digests).as(output::toString).hasSize(ranks).containsOnly(digests.getFirst());
  }

  @Test
  @Tag("slow")
  void torchrunOnTwoHosts() throws Exception {
    try (Cluster cluster = new Cluster(folder, 2)) {
      List<Shell> launchers = new ArrayList<>();
      for (int host = 0; host < 2; host++) {
        String options =
            "--no-python --nproc-per-node 2 --nnodes 2 --master-addr host0 --node-rank " + host;
        launchers.add(cluster.start(host, SECRET, under("torchrun", options)));
      }
      assertTrained(4, launchers);
    }
  }

  /**
   * With the static rendezvous only the failed agent restarts its worker. With c10d both do, and
   * the job goes on from its checkpoint.
   */
  @ParameterizedTest
  @Tag("slow")
  @CsvSource({
    "--master-addr host0 --node-rank %d, 0",
    "--master-addr host0 --node-rank %d, 1",
    "--rdzv-backend c10d --rdzv-endpoint host0:29400 --rdzv-id job --local-addr 10.77.0.%2$d, 0",
    "--rdzv-backend c10d --rdzv-endpoint host0:29400 --rdzv-id job --local-addr 10.77.0.%2$d, 1"
  })
  void torchrunRestartsAWorker(String rendezvous, int victim) throws Exception {
    List<String> program =
        Jvm.command(
            List.of(), Jvm.classPath(), Preemptible.class.getName(), List.of("checkpoint", "250"));
    Map<String, String> variables =
        Map.of("MUSTER_SECRET", SteadyJob.SECRET, "MUSTER_GRACE_PERIOD", "20s");
    try (Cluster cluster = new Cluster(folder, 2)) {
      List<Shell> agents = new ArrayList<>();
      for (int host = 0; host < 2; host++) {
        String options =
            "--no-python --max-restarts 1 --nproc-per-node 1 --nnodes 2 "
                + rendezvous.formatted(host, host + 1);
        agents.add(cluster.start(host, variables, under("torchrun", options, program)));
      }
      agents.get(victim).await(output -> output.contains("step 5 over"));
      agents.get(victim).signalProgram("java", "KILL");
      Set<String> results = new HashSet<>();
      for (Shell agent : agents) {
        String output = agent.finish(0);
        assertThat(Shell.all("(step 1 over)", output)).hasSize(1);
        assertThat(output).contains("step 250 over [0, 1]");
        results.addAll(Shell.all("step 250 over (.*)", output));
      }
      assertThat(results).hasSize(1);
    }
  }

  @Test
  @Tag("slow")
  void mpirunOnOneHost() throws Exception {
    try (Cluster cluster = new Cluster(folder, 1)) {
      assertTrained(
          3,
          List.of(
              cluster.start(
                  0, Map.of(), under("mpirun", "--allow-run-as-root --oversubscribe -n 3"))));
    }
  }

  @Test
  void srunsVariablesOnTwoHosts() throws Exception {
    try (Cluster cluster = new Cluster(folder, 2)) {
      List<Shell> tasks = new ArrayList<>();
      for (int host = 0; host < 2; host++) {
        Map<String, String> variables = new HashMap<>(SECRET);
        variables.putAll(
            Map.of(
                "SLURM_PROCID",
                "" + host,
                "SLURM_NTASKS",
                "2",
                "SLURM_JOB_ID",
                "17",
                "SLURM_STEP_NODELIST",
                "host[0-1]"));
        tasks.add(cluster.start(host, variables, DEMO));
      }
      assertTrained(2, tasks);
    }
  }
}
