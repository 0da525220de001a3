package io.muster.launcher;

import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.spawn.Jvm;
import java.io.File;
import java.io.IOException;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ScopeType;
import picocli.CommandLine.UnmatchedArgumentException;

/** The entry point, and the subcommands that only print. */
@Command(
    name = "muster",
    description = "Collectives and point-to-point messages between JVM processes.",
    versionProvider = Muster.Version.class,
    subcommands = {
      RunCommand.class,
      BenchCommand.class,
      DemoCommand.class,
      StatusCommand.class,
      DoctorCommand.class,
      StoreCommand.class
    })
public final class Muster {
  /** The status of a Unix tool whose reader has gone, as in {@code | head}. */
  private static final int SIGPIPE_STATUS = 128 + 13;

  private static final String METRICS_JARS = "prometheus-";

  private static final List<String> LAUNCHER_ONLY_JARS =
      List.of("muster-launcher", "muster-examples", "picocli", METRICS_JARS);

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      scope = ScopeType.INHERIT,
      description = "Show this help.")
  boolean help;

  @Option(
      names = {"-V", "--version"},
      versionHelp = true,
      description = "Show the version.")
  boolean version;

  static final class Version implements CommandLine.IVersionProvider {
    @Override
    public String[] getVersion() {
      return new String[] {"muster " + Muster.class.getPackage().getImplementationVersion()};
    }
  }

  private Muster() {}

  /** Runs the command. */
  public static void main(String[] args) {
    CommandLine line =
        new CommandLine(new Muster())
            .setCaseInsensitiveEnumValuesAllowed(true)
            .setExpandAtFiles(false)
            .setParameterExceptionHandler(Muster::onBadUsage)
            .setExecutionExceptionHandler(Muster::onFailure);
    // What follows the program belongs to the program.
    requireNonNull(line.getSubcommands().get("run")).setStopAtPositional(true);
    System.exit(line.execute(args));
  }

  @Command(name = "classpath", description = "Print the class path of the library, for java -cp.")
  void classpath() {
    System.out.println(ownClassPathWithout(LAUNCHER_ONLY_JARS));
  }

  /** Returns what ranks get after their own class path. */
  static String classPathForRanks() {
    return ownClassPathWithout(List.of(METRICS_JARS));
  }

  private static String ownClassPathWithout(List<String> jarPrefixes) {
    return Pattern.compile(File.pathSeparator)
        .splitAsStream(Jvm.classPath())
        .filter(entry -> jarPrefixes.stream().noneMatch(new File(entry).getName()::startsWith))
        .sorted()
        .distinct()
        .collect(Collectors.joining(File.pathSeparator));
  }

  @Command(name = "jvm-options", description = "Print the JVM flags that give full speed.")
  void jvmOptions() {
    System.out.println(String.join(" ", Jvm.OPTIONS));
  }

  private static int onBadUsage(ParameterException problem, String[] args) {
    CommandLine line = problem.getCommandLine();
    line.getErr().println("muster: " + problem.getMessage());
    UnmatchedArgumentException.printSuggestions(problem, line.getErr());
    if (args.length == 0) {
      line.usage(line.getErr());
    } else {
      line.getErr().println("See `" + line.getCommandSpec().qualifiedName() + " --help`.");
    }
    return CommandLine.ExitCode.USAGE;
  }

  private static int onFailure(Exception failure, CommandLine line, CommandLine.ParseResult parsed)
      throws Exception {
    if (!(failure instanceof MusterException
        || failure instanceof IOException
        || failure instanceof IllegalArgumentException)) {
      throw failure;
    }
    if (isBrokenPipe(failure)) {
      return SIGPIPE_STATUS;
    }
    line.getErr().println("muster: " + failure.getMessage());
    return CommandLine.ExitCode.SOFTWARE;
  }

  static boolean isBrokenPipe(Exception failure) {
    return failure instanceof IOException && "Broken pipe".equals(failure.getMessage());
  }
}
