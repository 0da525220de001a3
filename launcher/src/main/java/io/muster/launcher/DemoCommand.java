package io.muster.launcher;

import io.muster.spawn.Jvm;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

/** {@code muster demo}. */
@Command(
    name = "demo",
    description = "Train a small model on 4 processes, while one is killed and replaced.")
final class DemoCommand implements Callable<Integer> {
  @Mixin JobOptions job;

  @Override
  public Integer call() throws IOException, InterruptedException {
    return job.run(
        job.ranks(4),
        new JobOptions.Policy(false, 1, false),
        Jvm.classPath(),
        "io.muster.examples.Demo",
        List.of("--kill"),
        true);
  }
}
