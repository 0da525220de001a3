package io.muster.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.muster.testing.LocalRanks;
import io.muster.testing.RunningRanks;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Tag("slow")
@Timeout(900)
class DjlResumableCnnTest {
  @TempDir Path folder;

  @BeforeAll
  static void needsTheData() {
    assumeTrue(
        Files.exists(Path.of("/usr/share/datasets/fashion-mnist")),
        "needs Debian's dataset-fashion-mnist");
  }

  private RunningRanks start(int size, String checkpoint) {
    RunningRanks ranks =
        LocalRanks.start(size, options -> options.gracePeriod(Duration.ofSeconds(30)));
    ranks.runAll(DjlResumableCnn.class, folder.resolve(checkpoint).toString());
    return ranks;
  }

  /** Returns the last line, which all ranks must share. */
  private String finish(int size, String checkpoint, String firstLine) {
    try (RunningRanks ranks = start(size, checkpoint)) {
      assertThat(ranks.awaitOutput(0, "starting at")).matches(firstLine);
      ranks.awaitSuccess();
      String last = ranks.awaitOutput(0, "test accuracy");
      IntStream.range(1, size)
          .forEach(rank -> assertThat(ranks.awaitOutput(rank, "test accuracy")).isEqualTo(last));
      return last;
    }
  }

  @Test
  void itLearnsThroughAReplacedLeaderAPreemptionAndAKillOfAll() {
    try (RunningRanks ranks = start(3, "checkpoint")) {
      ranks.awaitOutput(1, "took step 50");
      ranks.replace(0);
      ranks.awaitOutput(0, "took step");
      ranks.terminate(2);
      ranks.awaitOutput(2, "asked to stop");
      ranks.awaitOutput(1, "took step 550");
      ranks.kill(0);
      ranks.kill(1);
    }
    String last = finish(4, "checkpoint", "starting at step [5-9]\\d\\d");
    assertThat(Double.parseDouble(last.split(" ", -1)[2])).isGreaterThanOrEqualTo(0.88);
  }

  @Test
  void aResumeOnTheSameRanksEndsWithTheSameBits() {
    try (RunningRanks ranks = start(2, "disturbed")) {
      ranks.awaitOutput(0, "took step 250");
      ranks.pause(0); // Otherwise one rank would go on alone while the other is killed.
      ranks.pause(1);
      ranks.kill(0);
      ranks.kill(1);
    }
    assertThat(finish(2, "disturbed", "starting at step [2-9]00"))
        .isEqualTo(finish(2, "undisturbed", "starting at step 0"));
  }
}
