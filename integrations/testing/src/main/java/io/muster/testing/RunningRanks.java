package io.muster.testing;

import io.muster.GroupOptions;
import io.muster.core.MusterException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Ranks;
import io.muster.spawn.Job;
import io.muster.spawn.LaunchSpec;
import io.muster.spawn.LocalRendezvous;
import io.muster.spawn.RankProcess;
import io.muster.transport.wire.Secret;
import java.net.URI;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;

/**
 * The processes of a group that a test starts, kills, pauses and replaces one by one. Closing it
 * ends all that still run. Every wait gives up after two minutes.
 *
 * {@snippet :
 * try (RunningRanks ranks = LocalRanks.start(4, options -> {})) {
 *   ranks.runAll(Trainer.class);
 *   ranks.awaitOutput(0, "step 10");
 *   ranks.kill(2);
 *   ranks.replace(2);
 *   ranks.awaitSuccess();
 * }
 * }
 */
public final class RunningRanks implements AutoCloseable {
  private static final Duration TIMEOUT = Duration.ofMinutes(2);

  /** One process of a rank, and how it was started. */
  private static final class StartedRank {
    final LaunchSpec launch;
    final RankProcess process;

    /** Whether the test killed it, in which case its exit status is no failure. */
    volatile boolean killed;

    StartedRank(LaunchSpec launch, RankProcess process) {
      this.launch = launch;
      this.process = process;
    }
  }

  private final int size;
  private final Map<String, String> environment;
  private final Job job;
  private final LocalRendezvous rendezvous;

  /** The most recent process of each rank. */
  private final Map<Integer, StartedRank> latest = new ConcurrentHashMap<>();

  RunningRanks(int size, Consumer<GroupOptions.Builder> change) {
    this.size = size;
    GroupOptions options = RankLaunches.optionsOf(size, change);
    environment =
        Map.of(
            Secret.VARIABLE,
            options.secret().orElse(""),
            "MUSTER_TRANSPORT",
            options.transport().name(),
            "MUSTER_TIMEOUT",
            Durations.format(Durations.toNanos(options.timeout())),
            "MUSTER_FAILURE_TIMEOUT",
            Durations.format(Durations.toNanos(options.failureTimeout())),
            "MUSTER_GRACE_PERIOD",
            Durations.format(Durations.toNanos(options.gracePeriod())),
            "MUSTER_ON_FAILURE",
            options.onFailure().name());
    job = RankLaunches.unchecked(Job::new);
    rendezvous = RankLaunches.rendezvousFor(options);
  }

  /** Returns the group's rendezvous, so that the test itself can connect as a rank. */
  public URI rendezvous() {
    return rendezvous.uri();
  }

  /** Starts every founder. */
  public void runAll(Class<?> mainClass, String... args) {
    for (int rank = 0; rank < size; rank++) {
      run(rank, mainClass, args);
    }
  }

  /** Starts one founder. */
  public void run(int rank, Class<?> mainClass, String... args) {
    start(launch(size, mainClass, args), Objects.checkIndex(rank, size), false);
  }

  /** Starts a newcomer for a group that is extended to {@code newSize}. */
  public void runNewcomer(int rank, int newSize, Class<?> mainClass, String... args) {
    start(launch(newSize, mainClass, args), Objects.checkIndex(rank, newSize), false);
  }

  /** Starts a rank's program again, as a joiner. Kills its last process if that still runs. */
  public void replace(int rank) {
    kill(rank);
    start(latestOf(rank).launch, rank, true);
  }

  /** Replaces a rank like {@link #replace(int)}, with another program. */
  public void replace(int rank, Class<?> mainClass, String... args) {
    kill(rank);
    start(launch(latestOf(rank).launch.slots().size(), mainClass, args), rank, true);
  }

  private LaunchSpec launch(int size, Class<?> mainClass, String[] args) {
    return RankLaunches.spec(size, rendezvous.uri(), environment, mainClass, args);
  }

  private void start(LaunchSpec launch, int rank, boolean joining) {
    StartedRank last = latest.get(rank);
    if (last != null && last.process.isAlive()) {
      throw new IllegalStateException(
          "Rank " + rank + " is still running. Kill it first, or replace it.");
    }
    latest.put(
        rank,
        new StartedRank(launch, RankLaunches.unchecked(() -> job.start(launch, rank, joining))));
  }

  /** Ends a rank's process with SIGKILL, if it still runs, and waits until it has gone. */
  public void kill(int rank) {
    StartedRank started = latestOf(rank);
    started.killed |= started.process.isAlive();
    started.process.kill();
  }

  /**
   * Sends a rank's process SIGTERM, as a scheduler does to preempt it. Its exit status is then no
   * failure.
   */
  public void terminate(int rank) {
    StartedRank started = latestOf(rank);
    started.killed |= started.process.isAlive();
    started.process.terminate();
  }

  /** Freezes a rank's process with SIGSTOP. */
  public void pause(int rank) {
    latestOf(rank).process.signal("STOP");
  }

  /** Lets a paused process run again. */
  public void resume(int rank) {
    latestOf(rank).process.signal("CONT");
  }

  /**
   * Waits until a rank's latest process has printed a line that contains the text, and returns the
   * line.
   */
  public String awaitOutput(int rank, String text) {
    RankProcess process = latestOf(rank).process;
    String line = process.awaitLine(text, TIMEOUT);
    if (line == null) {
      throw new MusterException(
          "Rank " + rank + " never printed \"" + text + "\".\n" + process.lastErrors());
    }
    return line;
  }

  /** Waits until a rank's latest process has ended, and returns its exit status. */
  public int awaitExit(int rank) {
    RankProcess process = latestOf(rank).process;
    if (!process.awaitExit(TIMEOUT)) {
      throw new OperationTimeoutException(
          "Rank " + rank + " is still running.\n" + process.lastErrors(), List.of(rank));
    }
    return process.status();
  }

  /**
   * Waits until the latest process of every rank has ended.
   *
   * @throws io.muster.core.RankFailedException as soon as one that was not killed has failed
   */
  public void awaitSuccess() {
    long deadlineNs = System.nanoTime() + TIMEOUT.toNanos();
    List<StartedRank> running = new ArrayList<>(latest.values());
    while (!running.isEmpty()) {
      if (System.nanoTime() - deadlineNs > 0) {
        List<Integer> ranks = running.stream().map(started -> started.process.rank()).toList();
        throw new OperationTimeoutException("Still running: " + Ranks.name(ranks) + ".", ranks);
      }
      running.removeIf(
          started -> started.process.awaitExit(Duration.ofMillis(10)) && succeeded(started));
    }
  }

  private static boolean succeeded(StartedRank started) {
    if (!started.killed && started.process.status() != 0) {
      throw RankLaunches.failureOf(started.process);
    }
    return true;
  }

  private StartedRank latestOf(int rank) {
    StartedRank started = latest.get(rank);
    if (started == null) {
      throw new IllegalArgumentException(
          "Rank " + rank + " has not been started. Call run or runAll first.");
    }
    return started;
  }

  /** Stops every process that still runs. */
  @Override
  public void close() {
    latest.values().forEach(started -> started.process.kill());
    job.close();
    rendezvous.close();
  }
}
