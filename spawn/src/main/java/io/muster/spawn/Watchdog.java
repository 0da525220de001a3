package io.muster.spawn;

import io.muster.core.internal.Threads;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.Sockets;
import java.io.IOException;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Ends the ranks if this process dies without doing so. A JVM cannot act on its own SIGKILL, so a
 * small shell reads their ids from a pipe, and acts when the pipe closes. On a system without that
 * shell, there is no watchdog.
 */
final class Watchdog implements AutoCloseable {
  private static final String SCRIPT =
      """
      trap '' INT TERM HUP
      pids=
      while read -r line; do pids=$line; done
      [ -n "$pids" ] || exit 0
      kill -TERM $pids
      tenths=$2
      while [ $((tenths -= 1)) -ge 0 ]; do
        sleep 0.1
        alive=
        for pid in $pids; do kill -0 $pid && alive="$alive $pid"; done
        pids=$alive
        [ -n "$pids" ] || exit 0
      done
      kill -KILL $pids
      for pid in $pids; do rm -rf "$1$pid"-*; done
      """;

  private static final String SHELL = "/bin/sh";

  /** How long ranks get to end after SIGTERM, beyond their grace period. */
  private static final Duration STOP_TIMEOUT = Duration.ofSeconds(2);

  private final @Nullable Process shell;
  private final Set<Long> pids = new TreeSet<>();

  Watchdog(Duration gracePeriod) throws IOException {
    String tenths = Long.toString(STOP_TIMEOUT.plus(gracePeriod).toMillis() / 100);
    shell =
        !Files.isExecutable(Path.of(SHELL))
            ? null
            : new ProcessBuilder(
                    SHELL, "-c", SCRIPT, "muster-watchdog", ShmDirectory.folderPrefix(), tenths)
                .redirectOutput(ProcessBuilder.Redirect.DISCARD)
                .redirectError(ProcessBuilder.Redirect.DISCARD)
                .start();
  }

  synchronized void watch(long pid) {
    pids.add(pid);
    publish();
  }

  /** Stops watching a process that has ended, whose id may be given to another. */
  synchronized void forget(long pid) {
    pids.remove(pid);
    publish();
  }

  private void publish() {
    if (shell == null) {
      return;
    }
    try {
      Writer pipe = shell.outputWriter();
      pipe.write(pids.stream().map(String::valueOf).collect(Collectors.joining(" ", "", "\n")));
      pipe.flush();
    } catch (IOException shellGone) {
      // The job can run without it.
    }
  }

  @Override
  public synchronized void close() {
    Process started = shell;
    if (started != null) {
      Sockets.close(started.getOutputStream());
      Threads.uninterruptibly(() -> started.waitFor(Duration.ofSeconds(5)));
    }
  }
}
