package io.muster.spawn;

import java.io.IOException;
import java.util.Optional;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Runs a job to its end, and decides what each process's failure means: stop the job, restart the
 * process, or go on without it.
 *
 * @param hosted the job's rendezvous, if it is in this process and so can be asked about the group
 * @param log is given a sentence about each failure
 */
public record Supervisor(
    Job job,
    LaunchSpec launch,
    @Nullable LocalRendezvous hosted,
    int maxRestarts,
    boolean failFast,
    Consumer<String> log) {
  /**
   * Returns the earliest failure that was not made good by a restart. The caller stops what still
   * runs.
   */
  public Optional<RankProcess> run() throws IOException, InterruptedException {
    int processes = launch.slots().count();
    for (int index = 0; index < processes; index++) {
      job.start(launch, index, false);
    }
    RankProcess firstLoss = null;
    int restarts = 0;
    for (int running = processes; running > 0; ) {
      RankProcess ended = job.nextEnded();
      running--;
      if (ended.status() == 0) {
        continue;
      }
      // Until the group is founded, the others can neither go on nor admit a replacement. They
      // would only wait for their timeout.
      if (failFast || job.isClosed() || (hosted != null && !hosted.hasFounded())) {
        log.accept(ended.describeExit() + (running > 0 ? "; stopping the others." : "."));
        return Optional.of(ended);
      }
      boolean othersMayRun = running > 0 || launch.slots().isPartial();
      if (restarts < maxRestarts && othersMayRun && (hosted == null || hosted.hasRunningGroup())) {
        restarts++;
        String action = "; restarting it as a joiner (%d of %d).".formatted(restarts, maxRestarts);
        log.accept(ended.describeExit() + action);
        job.start(launch, ended.rank(), true);
        running++;
      } else {
        log.accept(ended.describeExit() + (othersMayRun ? "; the others go on." : "."));
        firstLoss = firstLoss != null ? firstLoss : ended;
      }
    }
    return Optional.ofNullable(firstLoss);
  }
}
