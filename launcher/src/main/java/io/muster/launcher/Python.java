package io.muster.launcher;

import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The command line of a rank that is a Python program. */
final class Python {
  /** Has the flags for the JVM that the Python package starts, quoted as for a shell. */
  static final String JVM_OPTIONS_VARIABLE = "MUSTER_JVM_OPTIONS";

  private Python() {}

  static boolean isProgram(String main) {
    return main.endsWith(".py");
  }

  static List<String> command(String file, List<String> args) {
    // Python would otherwise buffer its output, which goes to a pipe.
    return Stream.concat(Stream.of(interpreter(), "-u", file), args.stream()).toList();
  }

  private static String interpreter() {
    String given = System.getenv().getOrDefault("MUSTER_PYTHON", "").strip();
    String name = given.isEmpty() ? "python3" : given;
    Stream<Path> candidates =
        name.contains(File.separator)
            ? Stream.of(Path.of(name))
            : Pattern.compile(File.pathSeparator)
                .splitAsStream(System.getenv().getOrDefault("PATH", ""))
                .map(folder -> Path.of(folder, name));
    if (candidates.noneMatch(file -> Files.isRegularFile(file) && Files.isExecutable(file))) {
      throw new IllegalArgumentException(
          "There is no program %s. Set MUSTER_PYTHON to the Python that has the package muster."
              .formatted(name));
    }
    return name;
  }

  /** Returns the value of {@link #JVM_OPTIONS_VARIABLE} with these flags added. */
  static String jvmOptionsWith(List<String> flags) {
    return flags.stream()
        .map(flag -> "'" + flag.replace("'", "'\\''") + "'")
        .collect(
            Collectors.joining(
                " ", System.getenv().getOrDefault(JVM_OPTIONS_VARIABLE, "") + " ", ""));
  }
}
