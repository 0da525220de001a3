package io.muster.launcher;

import io.muster.elastic.rendezvous.RendezvousSchemes;
import io.muster.group.telemetry.StatusClient;
import io.muster.spawn.UserClassPath;
import java.io.IOException;
import java.net.URI;
import java.time.Duration;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** {@code muster status}. */
@Command(
    name = "status",
    description = "Show what each rank of a running job is doing, and who holds it up.")
final class StatusCommand implements Callable<Integer> {
  static final Duration TIMEOUT = Duration.ofSeconds(4);

  @Spec CommandSpec spec;

  @Option(
      names = "--rendezvous",
      paramLabel = "URI",
      defaultValue = "${env:MUSTER_RENDEZVOUS}",
      description = "Where the job's ranks met. The default is MUSTER_RENDEZVOUS.")
  @Nullable URI rendezvous;

  @Option(
      names = {"-cp", "--class-path"},
      paramLabel = "CP",
      description = "Where the provider of the rendezvous's scheme is, if Muster does not ship it.")
  @Nullable String classPath;

  @Option(names = "--json", description = "Print JSON, with each rank's last 32 operations.")
  boolean json;

  @Override
  public Integer call() throws IOException {
    if (classPath != null) {
      UserClassPath.install(classPath);
    }
    URI uri = checkedRendezvous();
    JobStatus status = new JobStatus(StatusClient.ask(uri, SecretFiles.find(uri), TIMEOUT));
    System.out.println(json ? status.toJson() : status.toText());
    return 0;
  }

  private URI checkedRendezvous() {
    if (rendezvous == null) {
      throw new ParameterException(
          spec.commandLine(),
          "Give the job's --rendezvous: what `muster run` was given, or its ranks'"
              + " MUSTER_RENDEZVOUS.");
    }
    try {
      return RendezvousSchemes.check(rendezvous);
    } catch (IllegalArgumentException e) {
      throw new ParameterException(spec.commandLine(), String.valueOf(e.getMessage()));
    }
  }
}
