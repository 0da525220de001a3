package io.muster.state.internal;

import io.muster.core.internal.Nulls;
import java.nio.file.Path;

/**
 * Where and how often a job saves by itself.
 *
 * @param everySteps zero if it saves only when it is stopped or done
 */
public record CheckpointSchedule(Path file, long everySteps) {
  public CheckpointSchedule {
    Nulls.refuse("file", file);
    if (everySteps < 0) {
      throw new IllegalArgumentException(
          "The number of steps is "
              + everySteps
              + ". Give 1 or more, or 0 to save only on SIGTERM.");
    }
  }

  public boolean isDueAt(long step) {
    return everySteps > 0 && step > 0 && step % everySteps == 0;
  }
}
