package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The launcher in a pipeline. Its ranks connect to nothing. */
class LauncherOutputTest {
  @TempDir Path folder;

  static final class Prints {
    public static void main(String[] args) throws IOException {
      switch (args[0]) {
        case "lines" ->
            IntStream.range(0, 1101).forEach(i -> System.out.println(i + "x".repeat(100)));
        case "long" -> System.out.println("x".repeat(200_000));
        case "child" -> {
          System.out.println(new ProcessBuilder("sleep", "600").inheritIO().start().pid());
          System.out.print("unfinished");
          System.out.flush();
        }
        default -> Stream.generate(() -> "y").limit(Integer.MAX_VALUE).forEach(System.out::println);
      }
    }
  }

  /** Runs a script in which {@code job} is a function that runs the launcher. */
  private String bash(int size, String script) throws Exception {
    String job =
        "job() { '%s' run -n %d -cp '%s' '%s' \"$1\"; }; "
            .formatted(Shell.MUSTER, size, Fixtures.testClasses(), Prints.class.getName());
    try (Shell shell = new Shell(folder, Map.of("LC_ALL", "C"), "bash", "-c", job + script)) {
      return shell.finish(0);
    }
  }

  /** The rank's lines fit in the pipes, so it ends long before they are read. */
  @Test
  void aReaderThatStallsGetsEveryLine() throws Exception {
    assertThat(bash(1, "set -o pipefail; job lines | { read -r first; sleep 3; wc -l; }"))
        .isEqualTo("1100\n");
  }

  @Test
  void aFullDiskIsAnErrorAndStopsTheJob() throws Exception {
    assertThat(bash(2, "job forever > /dev/full; echo status $?").lines())
        .containsExactly(
            "muster: cannot write the ranks' output (No space left on device), so the job was"
                + " stopped.",
            "status 1");
  }

  @Test
  void aReaderThatHasSeenEnoughEndsTheJobInSilence() throws Exception {
    assertThat(bash(2, "job forever | head -1; echo status ${PIPESTATUS[0]}"))
        .matches("\\[rank [01]] y\\nstatus 141\\n");
  }

  @Test
  void aLongLineStaysWhole() throws Exception {
    assertThat(bash(2, "job long | awk '{ print length }'").lines())
        .containsExactly("200009", "200009");
  }

  @Test
  void aChildThatHoldsThePipesIsNotWaitedFor() throws Exception {
    List<String> lines = bash(1, "job child").lines().toList();
    ProcessHandle child =
        ProcessHandle.of(Long.parseLong(lines.getFirst().substring("[rank 0] ".length())))
            .orElseThrow();
    child.destroy();
    assertThat(lines).hasSize(2).endsWith("[rank 0] unfinished");
  }
}
