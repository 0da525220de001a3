package io.muster;

import static io.muster.core.internal.Launchers.TORCH;

import io.muster.core.internal.Fingerprints;
import io.muster.core.internal.Launchers;
import io.muster.core.internal.Launchers.Identity;
import io.muster.transport.link.Sockets;
import java.net.URI;
import java.nio.file.Path;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;

/** What mpirun, srun and torchrun tell their processes, beyond torch's own variables. */
final class LauncherVariables {
  /** Below the ports that Linux hands out. */
  private static final int FIRST_JOB_PORT = 20_000;

  private static final int JOB_PORTS = 10_000;

  private final UnaryOperator<String> variables;
  private final Launchers launchers;

  /** Takes a function from a variable's name to its value, which is empty if it is not set. */
  LauncherVariables(UnaryOperator<String> variables) {
    this.variables = variables;
    launchers = new Launchers(variables);
  }

  private String first(String... names) {
    return Stream.of(names).map(variables).filter(value -> !value.isEmpty()).findFirst().orElse("");
  }

  /** Returns torch's variables if they are in use, or if no other launcher's are. */
  Identity identity() {
    return launchers.isSet(TORCH.rank()) ? TORCH : launchers.other().orElse(TORCH);
  }

  boolean isRestartedByTorchrun() {
    return first("TORCHELASTIC_RESTART_COUNT").matches("[1-9]\\d*");
  }

  /**
   * Throws if the ranks would silently run apart, or wait for ranks that nobody has started.
   * Returns a sentence, after a space, if two launchers' variables differ in a way that a wrapper
   * script may have meant.
   */
  String checkAgreement() {
    Identity other = launchers.other().filter(launchers::hasSeveral).orElse(null);
    if (other == null
        || launchers.isTorchrun()
        || launchers.isSet(Launchers.OWN_LAUNCHER_VARIABLE)) {
      return "";
    }
    if (launchers.isBatchScript(other)) {
      if (identity().equals(other)) {
        throw new IllegalArgumentException(
            "%s are those of a batch script, which starts no other rank. Start the program with `srun`, or with `muster run -n N`."
                .formatted(launchers.describe(other)));
      }
      return "";
    }
    if (identity().equals(other)
        || (first(TORCH.rank()).equals(first(other.rank()))
            && first(TORCH.size()).equals(first(other.size())))) {
      return "";
    }
    String conflict =
        "%s are set, but %s has set %s."
            .formatted(launchers.describe(TORCH), other.launcher(), launchers.describe(other));
    if (first(TORCH.size()).equals("1")) {
      throw new IllegalArgumentException(
          "%s Each process would run alone. For one group, unset RANK and WORLD_SIZE; for separate ones, unset %s."
              .formatted(conflict, other.rank()));
    }
    return " " + conflict + " Muster goes by RANK and WORLD_SIZE: unset them unless that is meant.";
  }

  /** Returns whether the launcher says enough for the user to leave out the address or the port. */
  boolean implyRendezvous() {
    // PMI's variables do not tell one job from another.
    boolean namesJob = isMpirun() || !first("SLURM_PROCID", "SLURM_JOB_ID").isEmpty();
    return !identity().equals(TORCH) && namesJob && (needsNoHost() || !host().isEmpty());
  }

  /** Returns where the ranks meet, given the port if they need one. */
  URI rendezvous(int port) {
    if (needsNoHost()) {
      // A folder that mpirun makes for the job, and removes after it.
      String folder = first("PMIX_SERVER_TMPDIR");
      return Path.of(
              folder.isEmpty() ? System.getProperty("java.io.tmpdir") : folder,
              "muster-" + plain(job()))
          .toUri();
    }
    String address = Sockets.format(host(), port);
    if (!first("TORCHELASTIC_USE_AGENT_STORE").equalsIgnoreCase("true")) {
      return URI.create("tcp://" + address);
    }
    // The agent holds the port. The key is the same after a restart, which only some agents count.
    return URI.create("torch://%s/%s".formatted(address, plain(first("TORCHELASTIC_RUN_ID"))));
  }

  /** Returns a port that all processes of this job work out, and that other jobs rarely do. */
  int portOfJob() {
    return FIRST_JOB_PORT + Math.floorMod(Fingerprints.mix(0, job().hashCode()), JOB_PORTS);
  }

  private String job() {
    return isMpirun()
        ? first("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")
        : first("SLURM_JOB_ID", "SLURM_JOBID") + "." + first("SLURM_STEP_ID", "SLURM_STEPID");
  }

  private String host() {
    String given = first("MASTER_ADDR");
    // mpirun starts its daemons in a step that leaves out its own host, where rank 0 is.
    String step = isMpirun() ? "" : first("SLURM_STEP_NODELIST");
    return given.isEmpty()
        ? firstHost(step.isEmpty() ? first("SLURM_JOB_NODELIST", "SLURM_NODELIST") : step)
        : given;
  }

  private boolean isMpirun() {
    return identity().rank().startsWith("OMPI");
  }

  private boolean needsNoHost() {
    return isMpirun() && first("MASTER_ADDR").isEmpty() && isOnOneHost();
  }

  private boolean isOnOneHost() {
    return first("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE")
        .equals(first("OMPI_COMM_WORLD_SIZE"));
  }

  /** Returns the first host of a list such as {@code rack[1-2]-gpu[03,07-09],login1}. */
  private static String firstHost(String list) {
    return list.replaceAll("\\[(\\w+)[^\\]]*]", "$1").split(",", -1)[0];
  }

  private static String plain(String text) {
    return text.replaceAll("[^\\w.-]", "_");
  }
}
