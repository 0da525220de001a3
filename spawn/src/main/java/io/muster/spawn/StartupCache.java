package io.muster.spawn;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Fingerprints;
import io.muster.core.internal.Threads;
import java.io.File;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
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
 * The JVM's ahead-of-time (AOT) cache for ranks. It holds the classes that every rank loads, which
 * saves most of the JVM's start-up, and says which methods to compile early. It is made on first
 * use, in a folder beside the folder of jars that the property {@code muster.lib} names. A JVM that
 * cannot use it, such as one with another collector or an agent, starts without it.
 *
 * @param classPath what a rank's class path must begin with
 */
record StartupCache(Path file, String classPath) {
  /** The names of the jars whose classes are cached. */
  private static final Pattern JARS =
      Pattern.compile(
          "(muster|muster-(core|transport|p2p|collectives|elastic|spawn)|agrona)\\.jar");

  /**
   * Limits the training run to the quick compiler, C1. A rank's JVM then compiles those methods
   * early with C1, and late with the optimizing compiler, C2. For the data path, C2 takes about two
   * seconds of a core from ranks that may have none to spare, and saves only a microsecond or so a
   * call.
   */
  private static final String TRAINING_TIER = "-XX:TieredStopAtLevel=2";

  /**
   * Delays C2 for the methods that the training run compiled, from 50,000 calls to half a million.
   * Other methods, such as the program's own, are not affected.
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
        digest = Fingerprints.mix(digest, jar.toString().hashCode());
        digest = Fingerprints.mix(digest, Files.getLastModifiedTime(jar).toMillis());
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

  /**
   * Returns whether a rank that used it would get another version of a library than its own class
   * path has.
   */
  boolean replacesLibraryOf(String programClassPath) {
    try {
      for (String jar : classPath.split(File.pathSeparator, -1)) {
        if (!new File(jar).getName().startsWith("muster")
            && UserClassPath.differsFrom(programClassPath, Path.of(jar))) {
          return true;
        }
      }
      return false;
    } catch (IOException | InvalidPathException unknown) {
      return true;
    }
  }

  /** Returns all the flags of a JVM that uses it. */
  List<String> options() {
    List<String> options = new ArrayList<>(Jvm.OPTIONS);
    options.addAll(List.of("-XX:AOTCache=" + file, "-Xlog:aot*=off,cds*=off"));
    options.addAll(LATE_OPTIMIZATION);
    return options;
  }

  /**
   * Creates the cache under a file lock. If training fails it leaves an empty file, so that later
   * launches do not try again.
   */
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

  /**
   * Runs {@link AotTrainingRun}, and returns whether it wrote a cache. The run is given the flags
   * that ranks will get with the cache, so a JVM that rejects one of them gets no cache.
   */
  private boolean train(Path output) throws IOException {
    List<String> options = new ArrayList<>(LATE_OPTIMIZATION);
    options.addAll(List.of("-XX:AOTCacheOutput=" + output, TRAINING_TIER));
    String main = AotTrainingRun.class.getName();
    ProcessBuilder builder =
        new ProcessBuilder(Jvm.join(Jvm.OPTIONS, options, classPath, main, List.of()));
    builder.redirectErrorStream(true).redirectOutput(ProcessBuilder.Redirect.DISCARD);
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
