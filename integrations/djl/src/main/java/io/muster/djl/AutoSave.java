package io.muster.djl;

import io.muster.ProcessGroup;
import io.muster.state.internal.CheckpointSchedule;
import io.muster.state.internal.Preemptions;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.concurrent.CancellationException;

/**
 * Saves a trainer's checkpoints on schedule, and ends its training when the JVM is asked to stop. A
 * save waits until the program next calls the trainer, because the rest of the loop's body may
 * still change what it has registered.
 */
final class AutoSave {
  interface Saver {
    void save() throws IOException;
  }

  final CheckpointSchedule schedule;
  private final Saver saver;
  private long plannedStep = -1;
  private boolean mustSave;
  private boolean mayStop;
  private boolean mustStop;

  AutoSave(CheckpointSchedule schedule, Saver saver) {
    this.schedule = schedule;
    this.saver = saver;
  }

  /** Notes what this rank must do, once the ranks have agreed to save after a step. */
  void plan(long step, boolean saves) {
    plannedStep = step;
    mustSave |= saves;
  }

  boolean hasPlanned(long step) {
    return plannedStep == step;
  }

  /** Notes that some rank has been asked to stop. */
  void onStopping() {
    mayStop = true;
  }

  void saveIfPlanned() {
    if (mustSave) {
      mustSave = false;
      try {
        saver.save();
      } catch (IOException e) {
        throw new UncheckedIOException(e.getMessage(), e);
      }
    }
  }

  void runPlanned(ProcessGroup group) {
    saveIfPlanned();
    mustStop |= mayStop && Preemptions.awaitOwn(group);
    mayStop = false;
    if (mustStop) {
      throw new CancellationException(
          "This rank has been asked to stop. The job goes on from " + schedule.file() + ".");
    }
  }
}
