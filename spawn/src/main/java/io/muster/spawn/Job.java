package io.muster.spawn;

import io.muster.core.internal.Threads;
import io.muster.transport.host.ShmDirectory;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/** The rank processes on this host. No rank outlives the job, or this process. */
public final class Job implements AutoCloseable {
  /** How long ranks get to end after SIGTERM, beyond their grace period. */
  private static final Duration STOP_TIMEOUT = Duration.ofSeconds(5);

  /**
   * How long to wait before handling a rank's death. Just then the survivors need the processors
   * more than this process does.
   */
  private static final long RECOVERY_NS = TimeUnit.MILLISECONDS.toNanos(50);

  private final Duration gracePeriod;
  private final Watchdog watchdog;

  /** The processes that are running, or whose output is still being copied. */
  private final Set<RankProcess> started = ConcurrentHashMap.newKeySet();

  /** The processes that {@link #nextEnded} has yet to return. */
  private final BlockingQueue<RankProcess> ended = new LinkedBlockingQueue<>();

  private volatile boolean closed;

  private final JobOutput output;

  /**
   * Starts the watchdog of a job whose ranks print to {@link System#out} and {@link System#err}.
   */
  public Job() throws IOException {
    this(new JobOutput(System.out, System.err), Duration.ZERO);
  }

  /**
   * Starts the watchdog of a job whose ranks may take a grace period to save when they are stopped.
   */
  public Job(JobOutput output, Duration gracePeriod) throws IOException {
    this.gracePeriod = gracePeriod;
    watchdog = new Watchdog(gracePeriod);
    this.output = output;
  }

  /** Starts the process that has this index among those on this host. */
  public synchronized RankProcess start(LaunchSpec launch, int index, boolean joining)
      throws IOException {
    if (closed) {
      throw new IOException("the job was stopped");
    }
    Process process = launch.builder(index, joining).start();
    watchdog.watch(process.pid());
    RankProcess rank =
        new RankProcess(index, launch.name(index), process, launch.prefixed(), output);
    started.add(rank);
    Threads.daemon("exit-" + index, () -> reap(rank)).start();
    return rank;
  }

  private void reap(RankProcess rank) {
    Process process = rank.process();
    int status = Threads.uninterruptibly(process::waitFor);
    rank.endedNs = System.nanoTime();
    if (status != 0) {
      LockSupport.parkNanos(RECOVERY_NS);
    }
    watchdog.forget(process.pid());
    rank.awaitOutput();
    started.remove(rank);
    ended.add(rank);
  }

  /** Waits for a process to end, and for the last of its output. Returns null at the limit. */
  @Nullable RankProcess nextEnded(Duration limit) throws InterruptedException {
    return ended.poll(limit.toNanos(), TimeUnit.NANOSECONDS);
  }

  boolean hasGracePeriod() {
    return gracePeriod.isPositive();
  }

  boolean isClosed() {
    return closed;
  }

  /** Stops the ranks, and waits until all their output has been written. */
  @Override
  public void close() {
    stop();
    started.forEach(RankProcess::awaitOutput);
  }

  /** Stops the ranks that still run, and their children: with SIGTERM, then with SIGKILL. */
  public synchronized void stop() {
    if (closed) {
      return;
    }
    closed = true;
    List<Process> running =
        started.stream().map(RankProcess::process).filter(Process::isAlive).toList();
    List<ProcessHandle> children = running.stream().flatMap(Process::descendants).toList();
    // Signal through the handle. Process.destroy would also close the pipes, and lose the ranks'
    // last output.
    running.forEach(process -> process.toHandle().destroy());
    children.forEach(ProcessHandle::destroy);
    long deadlineNs = System.nanoTime() + STOP_TIMEOUT.plus(gracePeriod).toNanos();
    for (Process process : running) {
      if (!Threads.uninterruptibly(
          () -> process.waitFor(deadlineNs - System.nanoTime(), TimeUnit.NANOSECONDS))) {
        process.toHandle().destroyForcibly();
        Threads.uninterruptibly(process::waitFor);
      }
      watchdog.forget(process.pid());
    }
    children.forEach(ProcessHandle::destroyForcibly);
    watchdog.close();

    ShmDirectory.sweep();
  }
}
