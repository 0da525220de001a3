package io.muster.spawn;

import io.muster.core.internal.Threads;
import io.muster.transport.link.Sockets;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/** One rank's process. Its output is copied line by line, behind its rank. */
public final class RankProcess {
  private static final int MAX_LINE_BYTES = 1 << 16;
  private static final int KEPT_ERROR_LINES = 40;

  private final int rank;
  private final Process process;
  private final List<Thread> copiers = new ArrayList<>();
  private final ArrayDeque<String> lastErrors = new ArrayDeque<>();

  RankProcess(int rank, Process process, PrintStream out, PrintStream err, boolean prefixed) {
    this.rank = rank;
    this.process = process;
    Sockets.close(process.getOutputStream());
    String prefix = "[rank " + rank + "] ";
    copy(process.getInputStream(), line -> print(out, prefixed ? prefix : "", line));
    copy(process.getErrorStream(), line -> onErrorLine(err, prefix, line));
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
    return "rank " + rank + " (pid " + process.pid() + ") " + how;
  }

  /** Returns the last lines that it wrote to standard error. */
  public synchronized String lastErrors() {
    return String.join("\n", lastErrors);
  }

  /**
   * Waits for the output of a process that has ended. A child of its own may hold the pipes open.
   */
  void awaitOutput() {
    copiers.forEach(Threads::join);
  }

  private void onErrorLine(PrintStream err, String prefix, byte[] line) {
    String text = new String(line, StandardCharsets.UTF_8);
    if (!text.equals(Jvm.INCUBATOR_WARNING)) {
      keep(text);
      print(err, prefix, line);
    }
  }

  private synchronized void keep(String line) {
    lastErrors.add(line);
    if (lastErrors.size() > KEPT_ERROR_LINES) {
      lastErrors.remove();
    }
  }

  /** One write, so that ranks' lines never mix; and bytes, so that no encoding is assumed. */
  private static void print(PrintStream target, String prefix, byte[] line) {
    ByteArrayOutputStream whole = new ByteArrayOutputStream();
    whole.writeBytes(prefix.getBytes(StandardCharsets.US_ASCII));
    whole.writeBytes(line);
    whole.write('\n');
    target.writeBytes(whole.toByteArray());
    target.flush();
  }

  private void copy(InputStream source, Consumer<byte[]> lines) {
    Thread copier = Threads.daemon("output-" + rank, () -> readLines(source, lines));
    copiers.add(copier);
    copier.start();
  }

  private static void readLines(InputStream source, Consumer<byte[]> lines) {
    ByteArrayOutputStream line = new ByteArrayOutputStream();
    try (source) {
      for (int next; (next = source.read()) >= 0; ) {
        if (next != '\n') {
          line.write(next);
        }
        if (next == '\n' || line.size() == MAX_LINE_BYTES) {
          lines.accept(line.toByteArray());
          line.reset();
        }
      }
    } catch (IOException ended) {
      // The pipe went with its process.
    }
    if (line.size() > 0) {
      lines.accept(line.toByteArray());
    }
  }
}
