package io.muster.djl;

import org.jspecify.annotations.Nullable;

/**
 * Where this rank's program is, and where the group's is.
 *
 * <p>A joiner runs the same program from its start, whose loops Muster cannot skip. So it
 * <em>catches up</em>: its passes are empty until it opens the one that the others are in.
 */
final class LoopProgress {
  private long nextPass;
  private @Nullable DataPosition target;

  long openPass() {
    return nextPass++;
  }

  /**
   * Notes that a pass goes on. Any that were opened within it do not count: a joiner skips them
   * unseen.
   */
  void resume(long pass) {
    nextPass = pass + 1;
  }

  DataPosition betweenPasses() {
    return new DataPosition(nextPass, 0, DataPosition.NO_DATASET);
  }

  /** Notes where the others are. */
  void catchUpTo(DataPosition others) {
    target = others;
  }

  boolean isCatchingUp() {
    return target != null && !target.equals(betweenPasses());
  }

  /** Returns whether the others have left this pass, or never opened it. */
  boolean skips(long pass) {
    if (target != null && target.dataset() == DataPosition.NO_DATASET && target.pass() <= pass) {
      target = null;
    }
    return target != null && target.pass() != pass;
  }

  /** Ends the catching up, in a pass that is not skipped. Returns where to go on, if elsewhere. */
  @Nullable DataPosition finishCatchingUp() {
    DataPosition position = target;
    target = null;
    return position;
  }
}
