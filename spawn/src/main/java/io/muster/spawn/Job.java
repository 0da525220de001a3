package io.muster.spawn;

import io.muster.core.internal.Threads;
import io.muster.transport.link.SharedMemory;
import java.io.IOException;
import java.net.URI;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** The ranks of one command on this host. No rank outlives the job, or this process. */
public final class Job implements AutoCloseable {
  /** How long ranks get to end after SIGTERM. */
  private static final Duration STOP_GRACE = Duration.ofSeconds(5);

  private final List<String> command;
  private final int size;
  private final Map<String, String> environment;
  private final boolean prefixed;
  private final LocalRendezvous rendezvous = new LocalRendezvous();
  private final Watchdog watchdog;
  private final List<RankProcess> started = new ArrayList<>();
  private final BlockingQueue<RankProcess> ended = new LinkedBlockingQueue<>();
  private boolean closed;

  /**
   * Prepares a job.
   *
   * @param environment variables for every rank, beside those that say who it is
   * @param prefixed whether standard output gets the rank before each line, as standard error does
   */
  public Job(List<String> command, int size, Map<String, String> environment, boolean prefixed)
      throws IOException {
    this.command = command;
    this.size = size;
    this.environment = environment;
    this.prefixed = prefixed;
    watchdog = new Watchdog();
  }

  /** Runs every rank, until all have succeeded or one has failed. Returns that one. */
  public Optional<RankProcess> run() throws IOException, InterruptedException {
    for (int rank = 0; rank < size; rank++) {
      start(rank);
    }
    for (int running = size; running > 0; running--) {
      RankProcess process = ended.take();
      process.awaitOutput();
      if (process.status() != 0) {
        return Optional.of(process);
      }
    }
    return Optional.empty();
  }

  private synchronized void start(int rank) throws IOException {
    if (closed) {
      throw new IOException("the job was stopped");
    }
    ProcessBuilder builder = new ProcessBuilder(command);
    URI uri = rendezvous.uri();
    builder.environment().putAll(environment);
    builder
        .environment()
        .putAll(
            Map.of(
                "RANK", "" + rank,
                "LOCAL_RANK", "" + rank,
                "WORLD_SIZE", "" + size,
                "LOCAL_WORLD_SIZE", "" + size,
                "MASTER_ADDR", uri.getHost(),
                "MASTER_PORT", "" + uri.getPort(),
                "MUSTER_RENDEZVOUS", uri.toString()));
    Process process = builder.start();
    watchdog.watch(process.pid());
    RankProcess rankProcess = new RankProcess(rank, process, System.out, System.err, prefixed);
    started.add(rankProcess);
    Threads.daemon(
            "exit-" + rank,
            () -> {
              Threads.uninterruptibly(process::waitFor);
              watchdog.forget(process.pid());
              ended.add(rankProcess);
            })
        .start();
  }

  /** Stops the ranks that still run, and their children: with SIGTERM, then with SIGKILL. */
  @Override
  public synchronized void close() {
    if (closed) {
      return;
    }
    closed = true;
    List<Process> running =
        started.stream().map(RankProcess::process).filter(Process::isAlive).toList();
    List<ProcessHandle> children = running.stream().flatMap(Process::descendants).toList();
    // Through the handle, because Process.destroy also closes the pipes, and last words would be
    // lost.
    running.forEach(process -> process.toHandle().destroy());
    children.forEach(ProcessHandle::destroy);
    long deadlineNs = System.nanoTime() + STOP_GRACE.toNanos();
    for (Process process : running) {
      if (!Threads.uninterruptibly(
          () -> process.waitFor(deadlineNs - System.nanoTime(), TimeUnit.NANOSECONDS))) {
        process.toHandle().destroyForcibly();
        Threads.uninterruptibly(process::waitFor);
      }
      watchdog.forget(process.pid());
    }
    children.forEach(ProcessHandle::destroyForcibly);
    started.forEach(RankProcess::awaitOutput);
    watchdog.close();
    rendezvous.close();
    SharedMemory.sweep();
  }
}
