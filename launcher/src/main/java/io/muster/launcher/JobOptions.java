package io.muster.launcher;

import io.muster.Transport;
import io.muster.core.internal.Ranks;
import io.muster.spawn.Job;
import io.muster.spawn.Jvm;
import io.muster.spawn.RankProcess;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** The options of every subcommand that starts ranks, and the running of them. */
final class JobOptions {
  @Spec(Spec.Target.MIXEE)
  CommandSpec spec;

  @Option(
      names = {"-n", "--ranks"},
      paramLabel = "N",
      description = "The number of processes.")
  @Nullable Integer ranks;

  @Option(names = "--transport", paramLabel = "T", description = "auto (the default), ipc or tcp.")
  @Nullable Transport transport;

  @Option(
      names = {"-J", "--jvm-option"},
      paramLabel = "FLAG",
      description = "A flag for each rank's JVM, such as -J-Xmx4g. May be repeated.")
  List<String> jvmOptions = new ArrayList<>();

  private volatile boolean stopping;

  /** Returns the number of ranks, which is required if there is no default. */
  int ranks(@Nullable Integer byDefault) {
    Integer count = ranks != null ? ranks : byDefault;
    if (count == null || count < 1 || count > Ranks.MAX_SIZE) {
      throw usage("Give the number of processes as -n N, from 1 to " + Ranks.MAX_SIZE + ".");
    }
    return count;
  }

  ParameterException usage(String message) {
    return new ParameterException(spec.commandLine(), message);
  }

  /** Runs the ranks to their end, and returns the command's exit status. */
  int run(int size, String classPath, String main, List<String> args, boolean prefixed)
      throws IOException, InterruptedException {
    Map<String, String> environment =
        transport == null ? Map.of() : Map.of("MUSTER_TRANSPORT", transport.name());
    try (Job job =
        new Job(Jvm.command(jvmOptions, classPath, main, args), size, environment, prefixed)) {
      Runtime.getRuntime().addShutdownHook(new Thread(() -> onSignal(job)));
      RankProcess failed = job.run().orElse(null);
      if (failed == null) {
        return 0;
      }
      if (!stopping) {
        job.close();
        System.err.println(
            "muster: "
                + failed.describeExit()
                + (size > 1 ? "; the other ranks were stopped." : "."));
      }
      return failed.status();
    }
  }

  private void onSignal(Job job) {
    stopping = true;
    job.close();
  }
}
