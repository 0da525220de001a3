package io.muster.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag("outside")
class DjlFashionMnistTest {
  @TempDir Path folder;

  @Test
  void itIsLearntThroughADeathAReplacementAndGrowth() throws Exception {
    assumeTrue(
        System.getenv("CI") != null || Files.exists(Path.of("/usr/share/datasets/fashion-mnist")),
        "needs Debian's dataset-fashion-mnist");
    Path log = folder.resolve("log");
    Process job =
        new ProcessBuilder("./run", "--no-build")
            .redirectErrorStream(true)
            .redirectOutput(log.toFile())
            .start();
    try {
      assertThat(job.waitFor(Duration.ofMinutes(4)) && job.exitValue() == 0)
          .as(Files.readString(log))
          .isTrue();
    } finally {
      job.descendants().forEach(ProcessHandle::destroy);
    }
    String output = Files.readString(log);
    assertThat(output)
        .contains("signal 9", "joined as rank 0", "joined as rank 4")
        .containsOnlyOnce("Epoch 2 finished");
    List<MatchResult> endings =
        Pattern.compile("test accuracy (\\S+) .*").matcher(output).results().toList();
    assertThat(endings)
        .extracting(MatchResult::group)
        .hasSize(5)
        .containsOnly(endings.getFirst().group());
    assertThat(Double.parseDouble(endings.getFirst().group(1))).isGreaterThanOrEqualTo(0.85);
  }
}
