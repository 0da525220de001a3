package io.muster.launcher;

import io.muster.Transport;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Ranks;
import io.muster.core.internal.Threads;
import io.muster.spawn.Job;
import io.muster.spawn.JobOutput;
import io.muster.spawn.Jvm;
import io.muster.spawn.LaunchSpec;
import io.muster.spawn.RankProcess;
import io.muster.spawn.Supervisor;
import io.muster.transport.wire.Secret;
import java.io.Closeable;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Mixin;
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

  @Option(
      names = "--transport",
      paramLabel = "T",
      description = "auto (the default), ipc, udp or tcp.")
  @Nullable Transport transport;

  @Option(
      names = {"-J", "--jvm-option"},
      paramLabel = "FLAG",
      description = "A flag for each rank's JVM, such as -J-Xmx4g. May be repeated.")
  List<String> jvmOptions = new ArrayList<>();

  @Option(
      names = "--trace",
      paramLabel = "FILE",
      description = "Write a timeline of all ranks' operations, for Perfetto or chrome://tracing.")
  @Nullable Path trace;

  @Option(
      names = "--grace-period",
      paramLabel = "TIME",
      defaultValue = "${env:MUSTER_GRACE_PERIOD}",
      description =
          "How long ranks have after SIGTERM to save and close their group, such as 30s. The"
              + " default is MUSTER_GRACE_PERIOD, or 0.")
  @Nullable String gracePeriod;

  @Mixin PlacementOptions placement;

  @Mixin MetricsOptions metrics;

  /**
   * Whether this JVM is shutting down, after which the deaths of ranks are expected and not
   * reported.
   */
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

  /** How a job starts, and what it does about failures. */
  record Policy(boolean join, int maxRestarts, boolean failFast) {}

  /** Runs the ranks to their end, and returns the command's exit status. */
  int run(
      int count, Policy policy, String classPath, String main, List<String> args, boolean prefixed)
      throws IOException, InterruptedException {
    // Unlike System.out, these streams throw when a write fails.
    JobOutput output =
        new JobOutput(
            new FileOutputStream(FileDescriptor.out), new FileOutputStream(FileDescriptor.err));
    List<String> command =
        Python.isProgram(main)
            ? checked(() -> Python.command(main, args))
            : Jvm.command(jvmOptions, classPath, main, args);
    int status = run(slots(count, policy.join), policy, command, prefixed, output);
    IOException lost = output.failure();
    if (lost == null) {
      return status;
    } else if (Muster.isBrokenPipe(lost)) {
      throw lost;
    }
    throw new IOException(
        "cannot write the ranks' output (" + lost.getMessage() + "), so the job was stopped.",
        lost);
  }

  private int run(
      LaunchSpec.Slots slots,
      Policy policy,
      List<String> command,
      boolean prefixed,
      JobOutput output)
      throws IOException, InterruptedException {
    Duration grace = checked(this::gracePeriod);
    try (TraceMerger merger = trace == null ? null : new TraceMerger(trace);
        JobRendezvous rendezvous = new JobRendezvous(placement.rendezvous, slots);
        Closeable _ = metrics.serve(rendezvous.uri, rendezvous.secret);
        Job job = new Job(output, grace)) {
      output.onFailure(
          () -> {
            stopping = true;
            Threads.daemon("stop", job::stop).start();
          });
      Runtime.getRuntime().addShutdownHook(new Thread(() -> onSignal(job, merger)));
      Map<String, String> environment =
          new HashMap<>(merger == null ? Map.of() : merger.environment());
      if (transport != null) {
        environment.put("MUSTER_TRANSPORT", transport.name());
      }
      if (!jvmOptions.isEmpty()) {
        environment.put(Python.JVM_OPTIONS_VARIABLE, Python.jvmOptionsWith(jvmOptions));
      }
      if (gracePeriod != null) {
        environment.put("MUSTER_GRACE_PERIOD", gracePeriod);
      }
      environment.put(Secret.VARIABLE, rendezvous.secret.reveal());
      LaunchSpec launch = new LaunchSpec(command, slots, rendezvous.uri, environment, prefixed);
      Supervisor supervisor =
          new Supervisor(
              job, launch, rendezvous.hosted, policy.maxRestarts, policy.failFast, this::log);
      return supervisor.run().map(this::statusOf).orElse(0);
    }
  }

  private int statusOf(RankProcess failed) {
    if (failed.lastErrors().contains("Could not find or load main class")) {
      log("Give the main class with its package, and the folder or jar that holds it with -cp.");
    }
    return failed.status();
  }

  private Duration gracePeriod() {
    try {
      return gracePeriod == null || gracePeriod.isBlank()
          ? Duration.ZERO
          : Durations.parse(gracePeriod);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          "Cannot use "
              + gracePeriod
              + " for --grace-period or MUSTER_GRACE_PERIOD. "
              + e.getMessage(),
          e);
    }
  }

  private LaunchSpec.Slots slots(int count, boolean join) {
    checked(() -> placement.checkOuterLauncher(System.getenv(), join)).ifPresent(this::log);
    return checked(() -> placement.slots(count, join));
  }

  private <T> T checked(Supplier<T> option) {
    try {
      return option.get();
    } catch (IllegalArgumentException e) {
      throw usage(String.valueOf(e.getMessage()));
    }
  }

  private void log(String message) {
    if (!stopping) {
      System.err.println("muster: " + message);
    }
  }

  private void onSignal(Job job, @Nullable TraceMerger merger) {
    stopping = true;
    job.stop();
    // A reader that has stalled must not keep a launcher alive that was told to end.
    Thread lastOutput = Threads.daemon("stop", job::close);
    lastOutput.start();
    Threads.join(lastOutput);
    try {
      if (merger != null) {
        merger.close();
      }
    } catch (IOException e) {
      System.err.println("muster: the trace is incomplete: " + e);
    }
  }
}
