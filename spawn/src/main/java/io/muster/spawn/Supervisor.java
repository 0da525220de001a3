package io.muster.spawn;

import java.io.IOException;
import java.util.Optional;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Runs a job to its end, and decides what a process's failure means for the others.
 *
 * @param hosted the job's rendezvous, if it is in this process and can say how the group stands
 * @param log is told of each failure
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
      // Before the group exists nobody can go on, or admit a replacement: the others would only
      // wait.
      if (failFast || job.isClosed() || (hosted != null && !hosted.hasFounded())) {
        log.accept(ended.describeExit() + (running > 0 ? "; stopping the others." : "."));
        return Optional.of(ended);
      }
      boolean othersMayRun = running > 0 || launch.slots().isPartial();
      if (restarts < maxRestarts && othersMayRun && (hosted == null || hosted.hasRunningGroup())) {
        log.accept(
            ended.describeExit()
                + "; restarting it as a joiner ("
                + ++restarts
                + " of "
                + maxRestarts
                + ").");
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
