package io.muster.launcher;

import io.muster.core.internal.Sizes;
import io.muster.store.StoreFiles;
import java.io.PrintStream;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/**
 * Prints how a transfer is getting on, once a second. A transfer that is over sooner prints
 * nothing.
 */
final class ProgressLine implements StoreFiles.Progress {
  private static final long PERIOD_NS = TimeUnit.SECONDS.toNanos(1);

  private final PrintStream out;
  private final LongSupplier clock;
  private final long startNs;
  private long printedNs;

  /** The bytes in the last line, or -1 before the first. */
  private long printedBytes = -1;

  ProgressLine(PrintStream out, LongSupplier clock) {
    this.out = out;
    this.clock = clock;
    startNs = clock.getAsLong();
    printedNs = startNs;
  }

  @Override
  public void onProgress(long doneBytes, long totalBytes) {
    long nowNs = clock.getAsLong();
    boolean isLast = doneBytes == totalBytes && printedBytes >= 0;
    if (doneBytes != printedBytes && (nowNs - printedNs >= PERIOD_NS || isLast)) {
      printedNs = nowNs;
      printedBytes = doneBytes;
      out.println(
          "muster: %s of %s (%d%%), %s/s"
              .formatted(
                  Sizes.format(doneBytes),
                  Sizes.format(totalBytes),
                  100 * doneBytes / Math.max(1, totalBytes),
                  Sizes.format((long) (doneBytes * 1e9 / (nowNs - startNs)))));
    }
  }
}
