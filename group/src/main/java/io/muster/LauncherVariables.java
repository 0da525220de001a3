package io.muster;

import io.muster.core.internal.Fingerprints;
import io.muster.transport.link.Sockets;
import java.net.URI;
import java.nio.file.Path;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;

/** What mpirun, srun and torchrun tell their processes, beyond torch's own variables. */
final class LauncherVariables {
  /** The variables for a process's rank and for the size. */
  record Identity(String rank, String size) {}

  static final Identity TORCH = new Identity("RANK", "WORLD_SIZE");

  /**
   * The innermost launcher first: mpirun passes on Slurm's variables, which are then not its own.
   */
  private static final List<Identity> IDENTITIES =
      List.of(
          new Identity("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
          new Identity("PMI_RANK", "PMI_SIZE"),
          new Identity("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
          new Identity("SLURM_PROCID", "SLURM_NTASKS"));

  /** Below the ports that Linux hands out. */
  private static final int FIRST_JOB_PORT = 20_000;

  private static final int JOB_PORTS = 10_000;

  private final UnaryOperator<String> variables;

  /** Takes a function from a variable's name to its value, which is empty if it is not set. */
  LauncherVariables(UnaryOperator<String> variables) {
    this.variables = variables;
  }

  private String first(String... names) {
    return Stream.of(names).map(variables).filter(value -> !value.isEmpty()).findFirst().orElse("");
  }

  /** Returns torch's variables if they are in use, or if no other launcher's are. */
  Identity identity() {
    for (Identity each : IDENTITIES) {
      if (first("RANK").isEmpty() && !first(each.rank).isEmpty() && !first(each.size).isEmpty()) {
        return each;
      }
    }
    return TORCH;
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
    return given.isEmpty()
        ? firstHost(first("SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"))
        : given;
  }

  private boolean isMpirun() {
    return identity().rank.startsWith("OMPI");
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
