package io.muster.launcher;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;

class ProgressLineTest {
  private static List<String> linesOf(long stepMs) {
    ByteArrayOutputStream text = new ByteArrayOutputStream();
    AtomicLong nowNs = new AtomicLong();
    ProgressLine progress =
        new ProgressLine(new PrintStream(text, true, StandardCharsets.UTF_8), nowNs::get);
    for (long done = 1; done <= 5; done++) {
      nowNs.addAndGet(stepMs * 1_000_000);
      progress.onProgress(done << 30, 5L << 30);
    }
    return text.toString(StandardCharsets.UTF_8).lines().toList();
  }

  @Test
  void onlyALongTransferIsReported() {
    assertThat(linesOf(100)).isEmpty();
    assertThat(linesOf(500))
        .containsExactly(
            "muster: 2 GiB of 5 GiB (40%), 2 GiB/s",
            "muster: 4 GiB of 5 GiB (80%), 2 GiB/s", "muster: 5 GiB of 5 GiB (100%), 2 GiB/s");
  }
}
