package io.muster.spawn;

import io.muster.core.internal.MembershipFile;
import io.muster.core.internal.MembershipFile.Stage;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Runs a job to its end, and decides what each process's failure means: stop the job, restart the
 * process, or go on without it.
 */
public final class Supervisor {
  /** How often it looks whether a replacement has come too late. */
  private static final Duration POLL = Duration.ofMillis(100);

  /** The exit status of a JVM that SIGTERM has ended. */
  private static final int TERMINATED = 128 + 15;

  private final Job job;
  private final @Nullable LocalRendezvous hosted;
  private final int maxRestarts;
  private final boolean failFast;
  private final Consumer<String> log;
  private final LaunchSpec launch;

  /**
   * The folder of the ranks' {@link MembershipFile}s. It is null if there are neither restarts nor
   * a grace period.
   */
  private final @Nullable Path folder;

  private final List<RankProcess> running = new ArrayList<>();
  private final Set<RankProcess> replacements = new HashSet<>();

  /** The last process that has succeeded. */
  private @Nullable RankProcess lastSuccess;

  private @Nullable RankProcess firstLoss;

  /** The last process that has left the group on SIGTERM. */
  private @Nullable RankProcess lastLeaver;

  /**
   * Prepares to run a job.
   *
   * @param hosted the job's rendezvous, if it is in this process and so can be asked about the
   *     group
   * @param log is given a sentence about each failure
   */
  public Supervisor(
      Job job,
      LaunchSpec launch,
      @Nullable LocalRendezvous hosted,
      int maxRestarts,
      boolean failFast,
      Consumer<String> log)
      throws IOException {
    this.job = job;
    this.hosted = hosted;
    this.maxRestarts = maxRestarts;
    this.failFast = failFast;
    this.log = log;
    folder =
        maxRestarts == 0 && !job.hasGracePeriod()
            ? null
            : Files.createTempDirectory("muster-ranks");
    if (folder != null) {
      folder.toFile().deleteOnExit();
    }
    this.launch =
        folder == null ? launch : launch.with(MembershipFile.FOLDER_VARIABLE, folder.toString());
  }

  /**
   * Returns the earliest failure that was not made good by a restart, or by the others finishing
   * the job before a restart could. The caller stops what still runs.
   */
  public Optional<RankProcess> run() throws IOException, InterruptedException {
    for (int index = 0; index < launch.slots().count(); index++) {
      start(index, false);
    }
    while (!running.isEmpty()) {
      RankProcess ended = job.nextEnded(POLL);
      if (ended != null && running.remove(ended)) {
        if (ended.status() == 0) {
          lastSuccess = ended;
        } else if (!onFailure(ended)) {
          return Optional.of(ended);
        }
      }
      stopLateReplacements();
    }
    // If every rank was told to leave, the job is not done.
    return Optional.ofNullable(firstLoss != null || lastSuccess != null ? firstLoss : lastLeaver);
  }

  private void start(int index, boolean isReplacement) throws IOException {
    RankProcess process = job.start(launch, index, isReplacement);
    running.add(process);
    if (isReplacement) {
      replacements.add(process);
    }
    if (folder != null) {
      MembershipFile.of(folder, process.process().pid()).deleteOnExit();
    }
  }

  /** Returns whether the job goes on. */
  private boolean onFailure(RankProcess ended) throws IOException {
    // Until the group is founded, the others can neither go on nor admit a replacement. They would
    // only wait for their timeout.
    if (failFast || job.isClosed() || (hosted != null && !hosted.hasFounded())) {
      log.accept(ended.describeExit() + (running.isEmpty() ? "." : "; stopping the others."));
      return false;
    }
    if (ended.status() == TERMINATED && stageOf(ended) == Stage.CLOSED) {
      lastLeaver = ended;
      log.accept(
          ended.name()
              + " has left the group on SIGTERM"
              + (running.isEmpty() ? "." : "; the job has scaled down."));
      return true;
    }
    boolean othersMayRun = !running.isEmpty() || launch.slots().isPartial();
    boolean mayRestart = replacements.size() < maxRestarts;
    boolean diedAsMember = stageOf(ended) == Stage.MEMBER;
    if (mayRestart
        && othersMayRun
        && (diedAsMember || hosted == null || hosted.hasRunningGroup())) {
      start(ended.rank(), true);
      log.accept(
          "%s; restarting it as a joiner (%d of %d)."
              .formatted(ended.describeExit(), replacements.size(), maxRestarts));
    } else if (mayRestart
        && diedAsMember
        && lastSuccess != null
        && lastSuccess.endedNs - ended.endedNs > 0) {
      log.accept(ended.describeExit() + "; the others have finished without it.");
    } else {
      log.accept(ended.describeExit() + (running.isEmpty() ? "." : "; the others go on."));
      firstLoss = firstLoss != null ? firstLoss : ended;
    }
    return true;
  }

  /**
   * Stops the replacements that nobody is left to admit, because the others have closed the group.
   */
  private void stopLateReplacements() {
    List<RankProcess> outside =
        running.stream()
            .filter(each -> replacements.contains(each) && stageOf(each) == Stage.OUTSIDE)
            .toList();
    if (outside.isEmpty() || launch.slots().isPartial()) { // The group may run on elsewhere.
      return;
    }
    long closed = running.stream().filter(each -> stageOf(each) == Stage.CLOSED).count();
    if (outside.size() + closed == running.size()
        && (closed > 0 || lastSuccess != null || lastLeaver != null)) {
      for (RankProcess late : outside) {
        late.kill();
        running.remove(late);
        log.accept(
            "the others closed the group before the replacement for "
                + late.name()
                + " could join.");
      }
    }
  }

  private Stage stageOf(RankProcess process) {
    return folder == null ? Stage.OUTSIDE : MembershipFile.read(folder, process.process().pid());
  }
}
