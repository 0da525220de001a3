package io.muster.tests.hosts;

import io.muster.tests.Shell;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/**
 * Runs {@link Steady} ranks on many hosts. The job loses a host without a word, admits its
 * replacement, and ends. Usage: {@code FOLDER [HOSTS [RANKS_PER_HOST]]}.
 */
public final class ManyHosts {
  private static final int STEPS = 3;

  private ManyHosts() {}

  public static void main(String[] args) throws Exception {
    Path folder = Path.of(args[0]);
    int hosts = args.length > 1 ? Integer.parseInt(args[1]) : 8;
    int perHost = args.length > 2 ? Integer.parseInt(args[2]) : 8;
    int victim = hosts - 1;
    Integer[] all = IntStream.range(0, hosts * perHost).boxed().toArray(Integer[]::new);
    Integer[] survivors = IntStream.range(0, victim * perHost).boxed().toArray(Integer[]::new);
    try (Cluster cluster = new Cluster(folder, hosts + 1)) {
      SteadyJob job = new SteadyJob(cluster, folder, "tcp://" + Cluster.address(0) + ":29500");
      // All these JVMs start at once on one machine, and may wait that long for a processor.
      job.environment.putAll(Map.of("MUSTER_FAILURE_TIMEOUT", "30s", "MUSTER_TIMEOUT", "5m"));
      long startNs = System.nanoTime();
      List<Shell> launchers = new ArrayList<>(job.found(hosts, perHost));
      Shell first = launchers.getFirst();
      SteadyJob.awaitSteps(first, 1, all);
      startNs = report(all.length + " ranks have taken their first step", startNs);
      SteadyJob.awaitSteps(first, STEPS * perHost, all);
      startNs = report("and " + STEPS + " more", startNs);

      cluster.kill(victim);
      launchers.remove(victim);
      SteadyJob.awaitSteps(first, 1, survivors);
      startNs = report(survivors.length + " ranks go on without a host", startNs);

      launchers.add(job.run(hosts, "-n", "" + perHost, "--join"));
      SteadyJob.awaitSteps(launchers.getLast(), STEPS * perHost, all);
      startNs = report("a new host has taken its place, and " + STEPS + " steps", startNs);

      job.stop(launchers);
      report("all have closed", startNs);
      for (Shell launcher : launchers) {
        if (launcher.output().contains("EvictedException")) {
          throw new AssertionError("A live rank was evicted:\n" + launcher.output());
        }
      }
    }
  }

  private static long report(String event, long sinceNs) {
    System.out.printf("%5.1f s: %s%n", (System.nanoTime() - sinceNs) / 1e9, event);
    return System.nanoTime();
  }
}
