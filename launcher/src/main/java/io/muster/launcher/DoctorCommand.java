package io.muster.launcher;

import io.muster.launcher.doctor.Doctor;
import io.muster.launcher.doctor.Finding;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** {@code muster doctor}. */
@Command(
    name = "doctor",
    description =
        "Check Java, flags, shared memory, addresses and GPU on this host, and say how to fix each.")
final class DoctorCommand implements Callable<Integer> {
  @Option(
      names = {"-n", "--ranks"},
      paramLabel = "N",
      description = "The ranks that this host is to run. The default is 4.")
  int ranks = 4;

  @Override
  public Integer call() throws IOException, InterruptedException {
    List<Finding> findings = new Doctor(System.getenv(), Math.max(1, ranks)).examine();
    findings.forEach(System.out::println);
    return findings.stream().anyMatch(Finding::isFailure) ? 1 : 0;
  }
}
