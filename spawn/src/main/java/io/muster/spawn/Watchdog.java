package io.muster.spawn;

import io.muster.core.internal.Threads;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.Sockets;
import java.io.IOException;
import java.io.Writer;
import java.time.Duration;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;

/**
 * Ends the ranks if this process dies without doing so. A JVM cannot act on its own SIGKILL, so a
 * small shell reads their ids from a pipe, and acts when the pipe closes.
 */
final class Watchdog implements AutoCloseable {
  private static final String SCRIPT =
      """
      trap '' INT TERM HUP
      pids=
      while read -r line; do pids=$line; done
      [ -n "$pids" ] || exit 0
      kill -TERM $pids
      for tenth in 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19; do
        sleep 0.1
        alive=
        for pid in $pids; do kill -0 $pid && alive="$alive $pid"; done
        pids=$alive
        [ -n "$pids" ] || exit 0
      done
      kill -KILL $pids
      for pid in $pids; do rm -rf "$1$pid"-*; done
      """;

  private final Process shell;
  private final Set<Long> pids = new TreeSet<>();

  Watchdog() throws IOException {
    shell =
        new ProcessBuilder("/bin/sh", "-c", SCRIPT, "muster-watchdog", ShmDirectory.folderPrefix())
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
    Sockets.close(shell.getOutputStream());
    Threads.uninterruptibly(() -> shell.waitFor(Duration.ofSeconds(5)));
  }
}
