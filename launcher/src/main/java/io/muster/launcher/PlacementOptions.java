package io.muster.launcher;

import io.muster.core.internal.Launchers;
import io.muster.core.internal.Ranks;
import io.muster.elastic.rendezvous.RendezvousSchemes;
import io.muster.spawn.LaunchSpec;
import java.net.URI;
import java.util.Map;
import java.util.Optional;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options that say where a job's ranks meet, and which of them this host runs. */
final class PlacementOptions {
  @Option(
      names = "--rendezvous",
      paramLabel = "URI",
      description =
          "Where the ranks meet: tcp://host:port, file:///path, hazelcast://host:port/job, or a"
              + " scheme that a provider on the class path serves. The default is a free loopback"
              + " port.")
  @Nullable URI rendezvous;

  @Option(
      names = "--nnodes",
      paramLabel = "H",
      description =
          "The number of hosts, each of which runs this command with the same -n. The default is"
              + " 1.")
  @Nullable Integer givenNodes;

  @Option(
      names = "--node-rank",
      paramLabel = "K",
      description = "This host's number, from 0. Host 0 is the one that a tcp:// rendezvous names.")
  @Nullable Integer nodeRank;

  int nodes() {
    return givenNodes != null ? givenNodes : 1;
  }

  /**
   * Returns the slots of this host's processes.
   *
   * @throws IllegalArgumentException if the options do not fit together
   */
  LaunchSpec.Slots slots(int count, boolean join) {
    int nodes = nodes();
    if (rendezvous != null) {
      RendezvousSchemes.check(rendezvous);
    }
    if (join) {
      require(
          rendezvous != null,
          "--join needs the --rendezvous that the running job was started with.");
      require(
          nodes == 1 && nodeRank == null,
          "Joiners are given their ranks by the job. Leave out --nnodes and --node-rank.");
      return new LaunchSpec.Slots(0, count, 0);
    }
    require(
        nodes >= 1 && nodes <= Ranks.MAX_SIZE / count,
        "Give --nnodes from 1 to %d: a group has at most %d ranks."
            .formatted(Ranks.MAX_SIZE / count, Ranks.MAX_SIZE));
    require(
        nodes == 1 || rendezvous != null,
        "--nnodes needs a --rendezvous that every host can reach, such as tcp://host0:29500.");
    int node = nodeRank != null ? nodeRank : nodes == 1 ? 0 : -1;
    require(
        node >= 0 && node < nodes,
        "With --nnodes %d, give each host its own --node-rank, from 0 to %d."
            .formatted(nodes, nodes - 1));
    return new LaunchSpec.Slots(node * count, count, nodes * count);
  }

  /**
   * Refuses to make a separate group in each of another launcher's processes, unless the user has
   * said so. Returns a warning if the environment has variables that this launch overrides.
   */
  Optional<String> checkOuterLauncher(Map<String, String> environment, boolean join) {
    if (join || givenNodes != null) {
      return Optional.empty();
    }
    UnaryOperator<String> variables = name -> environment.getOrDefault(name, "").strip();
    Launchers launchers = new Launchers(variables);
    String fix =
        " For one group, give --nnodes, --node-rank and --rendezvous; for separate ones, give"
            + " --nnodes 1.";
    Optional<Launchers.Identity> outer =
        launchers.isTorchrun() ? Optional.of(Launchers.TORCH) : launchers.other();
    outer
        .filter(each -> launchers.hasSeveral(each) && !launchers.isBatchScript(each))
        .ifPresent(
            each -> {
              throw new IllegalArgumentException(
                  "%s has set %s, but muster run would make a group of its own in each of those processes.%s"
                      .formatted(each.launcher(), launchers.describe(each), fix));
            });
    if (launchers.hasSeveral(Launchers.TORCH)) {
      return Optional.of(
          "%s are set, but this launch makes a group of its own.%s"
              .formatted(launchers.describe(Launchers.TORCH), fix));
    }
    return variables.apply("MUSTER_JOINING").matches("(?i)1|true|yes")
        ? Optional.of(
            "MUSTER_JOINING is set, but this launch founds a group. To join one, give --join and"
                + " --rendezvous.")
        : Optional.empty();
  }

  private static void require(boolean condition, String fix) {
    if (!condition) {
      throw new IllegalArgumentException(fix);
    }
  }
}
