package io.muster.tests.hosts;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Ranks on a cluster, started by {@code muster run}. By default they are {@link Steady}. */
final class SteadyJob {
  static final String SECRET = "a-secret-of-the-tests";

  final Map<String, String> environment =
      new HashMap<>(
          Map.of("MUSTER_SECRET", SECRET, "MUSTER_FAILURE_TIMEOUT", "3s", "MUSTER_TIMEOUT", "1m"));

  private final Cluster cluster;
  private final Path folder;
  private final String rendezvous;
  private List<String> program = List.of(Steady.class.getName());

  SteadyJob(Cluster cluster, Path folder, String rendezvous) {
    this.cluster = cluster;
    this.folder = folder;
    this.rendezvous = rendezvous;
  }

  void runs(Class<?> main, List<String> arguments) {
    program = Stream.concat(Stream.of(main.getName()), arguments.stream()).toList();
  }

  /** Starts the same number of founders on each of the first hosts. */
  List<Shell> found(int hosts, int ranksPerHost) throws IOException {
    List<Shell> launchers = new ArrayList<>();
    for (int host = 0; host < hosts; host++) {
      launchers.add(
          run(host, "-n", "" + ranksPerHost, "--nnodes", "" + hosts, "--node-rank", "" + host));
    }
    return launchers;
  }

  Shell run(int host, String... options) throws IOException {
    List<String> command =
        new ArrayList<>(List.of(Shell.MUSTER, "run", "--rendezvous", rendezvous));
    command.addAll(List.of(options));
    command.addAll(List.of("-cp", Fixtures.testClasses()));
    command.addAll(program);
    return cluster.start(host, environment, command);
  }

  String status(int host) throws Exception {
    return cluster
        .start(host, environment, List.of(Shell.MUSTER, "status", "--rendezvous", rendezvous))
        .finish(0);
  }

  /** Waits for more steps over exactly these ranks, and returns their barriers' microseconds. */
  static List<Long> awaitSteps(Shell launcher, int steps, Integer... ranks) throws Exception {
    int from = launcher.output().length();
    String line = "over " + Pattern.quote(List.of(ranks).toString()) + ", barriers (\\d+) us";
    launcher.await(output -> Shell.all(line, output.substring(from)).size() >= steps);
    return Shell.all(line, launcher.output().substring(from)).stream().map(Long::valueOf).toList();
  }

  /** Ends the job, in which no rank of these launchers may have failed. */
  void stop(List<Shell> launchers) throws Exception {
    Files.createFile(folder.resolve("stop"));
    for (Shell launcher : launchers) {
      assertThat(launcher.finish(0)).doesNotContain(SECRET, "Aeron");
    }
  }
}
