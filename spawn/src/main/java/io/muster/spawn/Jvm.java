package io.muster.spawn;

import java.io.File;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The command line of a rank's JVM. */
public final class Jvm {
  /** The flags that every rank should have. Ranks that are started here run on the class path. */
  public static final List<String> OPTIONS =
      List.of(
          // The transports ipc and udp fail without this.
          "--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED",
          // For the native kernels, and for reading a peer's memory in place.
          "--enable-native-access=ALL-UNNAMED");

  /** What takes the place of {@link #OPTIONS} in a program that has Muster on the module path. */
  public static final List<String> MODULE_PATH_OPTIONS =
      List.of(
          "--add-opens=java.base/jdk.internal.misc=org.agrona",
          "--enable-native-access=io.muster.core,io.muster.transport");

  private Jvm() {}

  /** Returns this JVM's class path. */
  public static String classPath() {
    return System.getProperty("java.class.path");
  }

  /** Returns a command that runs a main class or source file on the same Java as this process. */
  public static List<String> command(
      List<String> extraOptions, String classPath, String main, List<String> args) {
    StartupCache cache = choosesArchive(extraOptions) ? null : StartupCache.find().orElse(null);
    if (cache == null || cache.replacesLibraryOf(classPath)) {
      return join(OPTIONS, extraOptions, classPath, main, args);
    }
    String cachedFirst = cache.classPath() + File.pathSeparator + classPath;
    return join(cache.options(), extraOptions, cachedFirst, main, args);
  }

  /**
   * Returns whether the user's flags name a class archive or switch sharing off. The JVM would
   * refuse to start with the start-up cache as well.
   */
  private static boolean choosesArchive(List<String> options) {
    return Stream.concat(
            options.stream(),
            Stream.of("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
                .flatMap(name -> Stream.ofNullable(System.getenv(name))))
        .anyMatch(Pattern.compile("-Xshare|-XX:\\S*(AOT|Archive)").asPredicate());
  }

  static List<String> join(
      List<String> options,
      List<String> extraOptions,
      String classPath,
      String main,
      List<String> args) {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(options);
    command.addAll(extraOptions);
    command.addAll(List.of("-cp", classPath, main));
    command.addAll(args);
    return List.copyOf(command);
  }
}
