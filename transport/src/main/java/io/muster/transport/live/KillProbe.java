package io.muster.transport.live;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.concurrent.TimeUnit;

/**
 * Sees that a process on this host has been sent SIGKILL. Linux closes its sockets only after
 * freeing its memory, which takes ten milliseconds for a small JVM and seconds for a large one. A
 * rank that is kept waiting looks for itself, often at first and then ever more rarely.
 */
final class KillProbe {
  private static final long FIRST_GAP_NS = TimeUnit.MILLISECONDS.toNanos(1);
  private static final long LAST_GAP_NS = TimeUnit.MILLISECONDS.toNanos(250);

  /** Enough for the agreement that follows a kill, which looking for another would only delay. */
  private static final long PAUSE_NS = TimeUnit.MILLISECONDS.toNanos(50);

  /** How the mask of pending signals starts in a status file. */
  private static final String PENDING = "\nShdPnd:\t";

  private static final int MASK_DIGITS = 16;
  private static final long SIGKILL = 1 << 8;

  private final byte[] status = new byte[4096];

  /** The time from the next look to the one after it. */
  private long gapNs;

  /** When the next look is due. */
  private long dueNs;

  /** Whether a new wait must leave {@link #dueNs} as it is. */
  private boolean paused;

  /** Starts a new wait. */
  void restart(long nowNs) {
    gapNs = FIRST_GAP_NS;
    if (!paused || nowNs - dueNs >= 0) {
      paused = false;
      dueNs = nowNs + gapNs;
    }
  }

  /** Puts off the next look, after one that has found a killed process. */
  void pause(long nowNs) {
    paused = true;
    dueNs = nowNs + PAUSE_NS;
  }

  /** Returns whether it is time to look, and if so schedules the next look. */
  boolean tryProbe(long nowNs) {
    if (nowNs - dueNs < 0) {
      return false;
    }
    paused = false;
    dueNs = nowNs + gapNs;
    gapNs = Math.min(gapNs + gapNs / 2, LAST_GAP_NS);
    return true;
  }

  long untilDueNs(long nowNs) {
    return dueNs - nowNs;
  }

  /** Returns true only if the process is sure to die. */
  boolean isKilled(File statusFile) {
    try (InputStream in = new FileInputStream(statusFile)) {
      String text =
          new String(status, 0, Math.max(0, in.read(status)), StandardCharsets.ISO_8859_1);
      int mask = text.indexOf(PENDING) + PENDING.length();
      return mask >= PENDING.length()
          && (HexFormat.fromHexDigitsToLong(text, mask, mask + MASK_DIGITS) & SIGKILL) != 0;
    } catch (IOException | IllegalArgumentException | IndexOutOfBoundsException unknown) {
      return false;
    }
  }
}
