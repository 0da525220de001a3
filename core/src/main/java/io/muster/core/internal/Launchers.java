package io.muster.core.internal;

import java.util.List;
import java.util.Optional;
import java.util.function.UnaryOperator;

/** Tells from a process's variables which launchers have started it. */
public final class Launchers {
  /** A launcher, and its variables for a process's rank and for the size. */
  public record Identity(String launcher, String rank, String size) {}

  public static final Identity TORCH = new Identity("torchrun", "RANK", "WORLD_SIZE");

  /**
   * Is set by Muster's launcher, whose {@link #TORCH} variables are then the ones to go by. It is
   * not for users.
   */
  public static final String OWN_LAUNCHER_VARIABLE = "MUSTER_INTERNAL_LAUNCHED";

  /**
   * The innermost launcher first: mpirun passes on Slurm's variables, which are then not its own.
   */
  private static final List<Identity> OTHERS =
      List.of(
          new Identity("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
          new Identity("mpiexec", "PMI_RANK", "PMI_SIZE"),
          new Identity("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
          new Identity("srun", "SLURM_PROCID", "SLURM_NTASKS"));

  private final UnaryOperator<String> variables;

  /** Takes a function from a variable's name to its value, which is empty if it is not set. */
  public Launchers(UnaryOperator<String> variables) {
    this.variables = variables;
  }

  public boolean isSet(String name) {
    return !variables.apply(name).isEmpty();
  }

  /** Returns the innermost of mpirun, mpiexec and srun, if any has set its variables. */
  public Optional<Identity> other() {
    return OTHERS.stream().filter(each -> isSet(each.rank) && isSet(each.size)).findFirst();
  }

  /**
   * Returns whether this is an sbatch script, which has the variables of task 0 though no task has
   * been started.
   */
  public boolean isBatchScript(Identity identity) {
    return identity.size.equals("SLURM_NTASKS")
        && variables.apply("ENVIRONMENT").equals("BATCH")
        && !isSet("SLURM_STEP_ID");
  }

  public boolean isTorchrun() {
    return isSet("TORCHELASTIC_RUN_ID");
  }

  /** Returns whether a launcher's variables say that it has started several processes. */
  public boolean hasSeveral(Identity identity) {
    return variables.apply(identity.size).matches("[2-9]|[1-9]\\d+");
  }

  /** Returns a launcher's variables as they are written in a message. */
  public String describe(Identity identity) {
    return "%s=%s and %s=%s"
        .formatted(
            identity.rank,
            variables.apply(identity.rank),
            identity.size,
            variables.apply(identity.size));
  }
}
