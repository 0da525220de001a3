package io.muster.launcher;

import io.muster.spawn.UserClassPath;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** {@code muster run}. */
@Command(
    name = "run",
    description = "Run a program as the ranks of one group, or as this host's share of them.")
final class RunCommand implements Callable<Integer> {
  @Mixin JobOptions job;

  @Option(
      names = {"-cp", "--class-path"},
      paramLabel = "CP",
      description = "The program's class path. The default is the current folder. Muster is added.")
  String classPath = ".";

  @Option(
      names = "--max-restarts",
      paramLabel = "K",
      description = "Start failed ranks again as joiners, up to K times in all. The default is 0.")
  int maxRestarts;

  @Option(
      names = "--fail-fast",
      description = "Stop all ranks when one fails. By default the others go on.")
  boolean failFast;

  @Option(
      names = "--join",
      description = "Add the ranks to the job that is running at --rendezvous.")
  boolean join;

  @Parameters(
      index = "0",
      paramLabel = "Main|File.java|file.py",
      description = "The main class, or a source file in Java or Python.")
  String main;

  @Parameters(index = "1..*", paramLabel = "ARG", description = "The program's arguments.")
  List<String> args = new ArrayList<>();

  @Override
  public Integer call() throws IOException, InterruptedException {
    int size = job.ranks(null);
    if ((main.endsWith(".java") || Python.isProgram(main)) && !Files.isRegularFile(Path.of(main))) {
      throw job.usage("There is no source file " + Path.of(main).toAbsolutePath() + ".");
    }
    if (main.endsWith(".jar") || main.endsWith(".class")) {
      throw job.usage(
          "Name the main class, and give the jar or folder that holds it with --class-path.");
    }
    if (job.placement.rendezvous != null) {
      UserClassPath.install(classPath);
    }
    return job.run(
        size,
        policy(),
        classPath + File.pathSeparator + Muster.classPathForRanks(),
        main,
        args,
        true);
  }

  private JobOptions.Policy policy() {
    if (maxRestarts < 0 || (maxRestarts > 0 && failFast)) {
      throw job.usage("Give either --fail-fast, or --max-restarts with a number from 0.");
    }
    return new JobOptions.Policy(join, maxRestarts, failFast);
  }
}
