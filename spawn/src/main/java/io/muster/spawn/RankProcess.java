package io.muster.spawn;

import io.muster.core.internal.Threads;
import io.muster.transport.link.Sockets;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * One rank's process. Its output is copied to this process's line by line, with the rank's name
 * before each line.
 */
public final class RankProcess {
  private static final int KEPT_ERROR_BYTES = 1 << 16;
  private static final int KEPT_ERROR_LINES = 40;
  private static final int KEPT_OUTPUT_LINES = 10_000;

  private final int rank;
  private final String name;
  private final Process process;
  private final JobOutput output;
  private final List<LineReader> readers;
  private final ArrayDeque<String> lastErrors = new ArrayDeque<>();
  private final ArrayDeque<String> lastOutput = new ArrayDeque<>();
  private boolean outputEnded;

  /** When the process was found to have ended. */
  volatile long endedNs;

  RankProcess(int rank, String name, Process process, boolean prefixed, JobOutput output) {
    this.output = output;
    this.name = name;
    this.rank = rank;
    this.process = process;
    Sockets.close(process.getOutputStream());
    String prefix = "[" + name + "] ";
    readers =
        List.of(
            new LineReader(
                "output-" + rank,
                process.getInputStream(),
                line -> onOutputLine(prefixed ? prefix : "", line),
                this::onOutputEnded),
            new LineReader(
                "errors-" + rank,
                process.getErrorStream(),
                line -> onErrorLine(prefix, line),
                () -> {}));
  }

  /** Returns what it is called in messages, such as "rank 2". */
  String name() {
    return name;
  }

  public int rank() {
    return rank;
  }

  Process process() {
    return process;
  }

  /** Returns the exit status of a process that has ended. A signal gives 128 plus its number. */
  public int status() {
    return process.exitValue();
  }

  /** Says how it ended, such as "rank 2 (pid 40) exited with status 1". */
  public String describeExit() {
    int status = status();
    String how =
        status > 128 && status <= 128 + 31
            ? "was ended by signal " + (status - 128) + " (status " + status + ")"
            : "exited with status " + status;
    return name + " (pid " + process.pid() + ") " + how;
  }

  /** Returns the last lines that it wrote to standard error. */
  public synchronized String lastErrors() {
    return String.join("\n", lastErrors);
  }

  /** Waits until the output of a process that has ended has been copied. */
  void awaitOutput() {
    readers.forEach(LineReader::awaitDrained);
  }

  public boolean isAlive() {
    return process.isAlive();
  }

  /** Returns whether the process ends within the limit. */
  public boolean awaitExit(Duration limit) {
    boolean ended = Threads.uninterruptibly(() -> process.waitFor(limit));
    if (ended) {
      awaitOutput();
    }
    return ended;
  }

  /** Sends SIGTERM. */
  public void terminate() {
    process.toHandle().destroy();
  }

  /** Sends SIGKILL, and waits until the process has gone. */
  public void kill() {
    process.toHandle().destroyForcibly();
    Threads.uninterruptibly(process::waitFor);
  }

  /** Sends a signal that the JDK has no call for, such as STOP, unless the process has ended. */
  public void signal(String signal) {
    try {
      if (process.isAlive()) {
        Process kill =
            new ProcessBuilder("/bin/sh", "-c", "kill -" + signal + " " + process.pid()).start();
        Threads.uninterruptibly(kill::waitFor);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(
          "Sending SIG" + signal + " needs /bin/sh, which this system lacks.", e);
    }
  }

  /**
   * Returns a recent or coming line of output with the text, or null if the process or the limit
   * ends first.
   */
  public synchronized @Nullable String awaitLine(String text, Duration limit) {
    long deadlineNs = System.nanoTime() + limit.toNanos();
    while (true) {
      String line =
          lastOutput.stream().filter(each -> each.contains(text)).findFirst().orElse(null);
      long leftNs = deadlineNs - System.nanoTime();
      if (line != null || outputEnded || leftNs <= 0) {
        return line;
      }
      Threads.uninterruptibly(
          () -> {
            TimeUnit.NANOSECONDS.timedWait(this, leftNs);
            return true;
          });
    }
  }

  private void onOutputLine(String prefix, byte[] line) {
    output.write(false, prefix, line);
    keep(lastOutput, KEPT_OUTPUT_LINES, textOf(line, 1000));
  }

  private synchronized void onOutputEnded() {
    outputEnded = true;
    notifyAll();
  }

  private void onErrorLine(String prefix, byte[] line) {
    keep(lastErrors, KEPT_ERROR_LINES, textOf(line, KEPT_ERROR_BYTES));
    output.write(true, prefix, line);
  }

  private static String textOf(byte[] line, int maxBytes) {
    return new String(line, 0, Math.min(line.length, maxBytes), StandardCharsets.UTF_8)
        .stripTrailing();
  }

  private synchronized void keep(Queue<String> lines, int limit, String line) {
    lines.add(line);
    if (lines.size() > limit) {
      lines.remove();
    }
    notifyAll();
  }
}
