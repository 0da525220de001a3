package io.muster.spawn;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Fingerprints;
import io.muster.core.internal.Threads;
import java.io.File;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The JVM's ahead-of-time cache of the classes that every rank loads, which spares it most of its
 * start, and of the methods that it should compile early. It is made on first use, in a folder
 * beside that of jars that the property {@code muster.lib} names. A JVM that cannot use it, as with
 * another collector or an agent, starts without it.
 *
 * @param classPath what a rank's class path must begin with
 */
record StartupCache(Path file, String classPath) {
  private static final Pattern JARS =
      Pattern.compile(
          "(muster|muster-(core|transport|p2p|collectives|elastic|spawn)|aeron-.*|agrona|netty-.*)\\.jar");

  /**
   * The JVM compiles a method that reached only this tier in training early, with its quick
   * compiler (C1), and gives it to the optimizing one (C2) late. For the data path, C2 takes about
   * two seconds of a core from ranks that may have none to spare, and saves a microsecond or so a
   * call.
   */
  private static final String TRAINING_TIER = "-XX:TieredStopAtLevel=2";

  /**
   * Makes "late" half a million calls, rather than 50,000. Methods that the training run did not
   * compile, such as the program's own, are not affected.
   */
  private static final List<String> LATE_OPTIMIZATION =
      List.of("-XX:+UnlockDiagnosticVMOptions", "-XX:Tier2ProfileDelayFactor=2500");

  private static final String PREFIX = "startup-";
  private static final Duration TIMEOUT = Duration.ofMinutes(1);

  /** Returns the cache, or nothing if there is to be none, or none can be made. */
  static synchronized Optional<StartupCache> find() {
    String lib = System.getProperty("muster.lib", "");
    if (lib.isEmpty()) {
      return Optional.empty();
    }
    try (Stream<Path> files = Files.list(Path.of(lib))) {
      List<Path> jars =
          files
              .filter(jar -> JARS.matcher(jar.getFileName().toString()).matches())
              .sorted()
              .toList();
      long digest = (System.getProperty("java.home") + Runtime.version()).hashCode();
      for (Path jar : jars) {
        digest =
            Fingerprints.mix(
                Fingerprints.mix(digest, jar.toString().hashCode()),
                Files.getLastModifiedTime(jar).toMillis());
      }
      StartupCache cache =
          new StartupCache(
              Path.of(lib).resolveSibling("cache").resolve("%s%016x.aot".formatted(PREFIX, digest)),
              jars.stream().map(Path::toString).collect(Collectors.joining(File.pathSeparator)));
      if (!Files.exists(cache.file)) {
        cache.make();
      }
      return Files.size(cache.file) > 0 ? Optional.of(cache) : Optional.empty();
    } catch (IOException readOnly) {
      return Optional.empty();
    }
  }

  /** Returns all the flags of a JVM that uses it. */
  List<String> options() {
    List<String> options = new ArrayList<>(Jvm.OPTIONS);
    options.addAll(List.of("-XX:AOTCache=" + file, "-Xlog:aot*=off,cds*=off"));
    options.addAll(LATE_OPTIMIZATION);
    return options;
  }

  /** Leaves an empty file if it fails, so that not every launch tries again. */
  private void make() throws IOException {
    Path folder = Files.createDirectories(requireNonNull(file.getParent()));
    try (FileChannel lock =
            FileChannel.open(
                file.resolveSibling("startup.lock"),
                StandardOpenOption.CREATE,
                StandardOpenOption.WRITE);
        var _ = lock.lock();
        DirectoryStream<Path> older = Files.newDirectoryStream(folder, PREFIX + "*")) {
      if (Files.exists(file)) {
        return;
      }
      for (Path stale : older) {
        Files.deleteIfExists(stale);
      }
      Path temporary = file.resolveSibling(PREFIX + "draft");
      boolean trained = train(temporary);
      if (!trained) {
        Files.write(temporary, new byte[0]);
      }
      Files.move(temporary, file, StandardCopyOption.ATOMIC_MOVE);
      if (trained) {
        // For bin/muster, which starts the launcher from the same cache.
        Files.write(temporary, Stream.concat(Stream.of(classPath), options().stream()).toList());
        Files.move(
            temporary, file.resolveSibling(PREFIX + "launcher"), StandardCopyOption.ATOMIC_MOVE);
      }
    }
  }

  /** The run has the flags that go with the cache, so a JVM that lacks one gets no cache. */
  private boolean train(Path output) throws IOException {
    List<String> options = new ArrayList<>(LATE_OPTIMIZATION);
    options.addAll(List.of("-XX:AOTCacheOutput=" + output, TRAINING_TIER));
    ProcessBuilder builder =
        new ProcessBuilder(
                Jvm.join(
                    Jvm.OPTIONS, options, classPath, AotTrainingRun.class.getName(), List.of()))
            .redirectErrorStream(true)
            .redirectOutput(ProcessBuilder.Redirect.DISCARD);
    builder
        .environment()
        .keySet()
        .removeIf(name -> name.startsWith("MUSTER_") || name.matches(".*JAVA.*_OPTIONS"));
    Process process = builder.start();
    if (!Threads.uninterruptibly(() -> process.waitFor(TIMEOUT))) {
      process.descendants().forEach(ProcessHandle::destroyForcibly);
      process.destroyForcibly();
      return false;
    }
    return process.exitValue() == 0 && Files.exists(output);
  }
}
