package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.IntFunction;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * A command that a test has started, with its output in a file. Closing kills what is left of it.
 */
public final class Shell implements AutoCloseable {
  public static final String MUSTER =
      Fixtures.CHECKOUT.resolve("bin/muster").toAbsolutePath().toString();

  private static final int AWAIT_MINUTES = Integer.getInteger("muster.awaitMinutes", 2);

  final Process process;
  private final Path log;

  public Shell(Path folder, Map<String, String> environment, String... command) throws IOException {
    log = Files.createTempFile(folder, "output", ".log");
    ProcessBuilder builder =
        new ProcessBuilder(command)
            .directory(folder.toFile())
            .redirectErrorStream(true)
            .redirectOutput(log.toFile());
    builder.environment().putAll(environment);
    process = builder.start();
  }

  /** Runs {@code bin/muster} to its end, checks its status and returns its output. */
  public static String muster(Path folder, int status, String... args) throws Exception {
    try (Shell shell =
        new Shell(
            folder,
            Map.of(),
            Stream.concat(Stream.of(MUSTER), Stream.of(args)).toArray(String[]::new))) {
      return shell.finish(status);
    }
  }

  /** Runs two ranks with no launcher and no flags, and returns their outputs. */
  static List<String> plainJava(Path folder, String... args) throws Exception {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    String[] command = Stream.concat(Stream.of(java), Stream.of(args)).toArray(String[]::new);
    String port = "" + Fixtures.freePort();
    IntFunction<Map<String, String>> variables =
        rank ->
            Map.of(
                "RANK",
                "" + rank,
                "WORLD_SIZE",
                "2",
                "MASTER_ADDR",
                "localhost",
                "MASTER_PORT",
                port);
    try (Shell one = new Shell(folder, variables.apply(1), command);
        Shell zero = new Shell(folder, variables.apply(0), command)) {
      return List.of(zero.finish(0), one.finish(0));
    }
  }

  /** Returns the first group of every match. */
  public static List<String> all(String regex, String text) {
    return Pattern.compile(regex).matcher(text).results().map(match -> match.group(1)).toList();
  }

  public String output() throws IOException {
    // The tests' class path has SLF4J's API, for ArchUnit, and no provider.
    return Files.readString(log)
        .replaceAll("(?m)^.*(Picked up JDK_JAVA_OPTIONS|SLF4J\\(W\\)).*\\n", "");
  }

  /** Waits until the output so far passes a test. */
  public void await(Predicate<String> test) throws Exception {
    long deadlineNs = System.nanoTime() + TimeUnit.MINUTES.toNanos(AWAIT_MINUTES);
    for (boolean alive = true; !test.test(output()); alive = process.isAlive()) {
      assertThat(alive && System.nanoTime() - deadlineNs < 0).as(output()).isTrue();
      Thread.sleep(20);
    }
  }

  public String finish(int status) throws Exception {
    assertThat(process.waitFor(Duration.ofMinutes(4))).as(output()).isTrue();
    assertThat(process.exitValue()).as(output()).isEqualTo(status);
    return output();
  }

  public void signal(String name) throws Exception {
    signal(process.pid(), name);
  }

  /** Signals the command and all that it has started, such as a program that nsenter runs. */
  public void signalAll(String name) throws Exception {
    signal(Stream.concat(process.descendants(), Stream.of(process.toHandle())), name);
  }

  /**
   * Signals what the command has started, and not the command itself. That is how to stop a program
   * under nsenter, which stops itself after its child, and so could do that after being told to go
   * on.
   */
  public void signalChildren(String name) throws Exception {
    signal(process.descendants(), name);
  }

  /**
   * Signals those of the processes that the command has started which run a program of this name.
   */
  public void signalProgram(String program, String name) throws Exception {
    signal(
        process
            .descendants()
            .filter(each -> each.info().command().orElse("").endsWith("/" + program)),
        name);
  }

  private static void signal(Stream<ProcessHandle> processes, String name) throws Exception {
    String pids = processes.map(each -> "" + each.pid()).collect(Collectors.joining(" "));
    // One of them may have ended meanwhile, so the status says nothing.
    new ProcessBuilder("sh", "-c", "kill -" + name + " " + pids).start().waitFor();
  }

  public boolean isAlive() {
    return process.isAlive();
  }

  static void signal(long pid, String name) throws Exception {
    assertThat(new ProcessBuilder("sh", "-c", "kill -" + name + " " + pid).start().waitFor())
        .isZero();
  }

  @Override
  public void close() {
    process.descendants().forEach(ProcessHandle::destroyForcibly);
    process.destroyForcibly();
  }
}
