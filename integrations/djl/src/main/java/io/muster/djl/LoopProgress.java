package io.muster.djl;

import org.jspecify.annotations.Nullable;

/**
 * Numbers the passes that this rank's program opens, and compares them with the group's position.
 *
 * <p>A joiner runs the same program from its start, and Muster cannot skip the program's loops. So
 * the joiner <em>catches up</em>: its passes are empty until it opens the one that the others are
 * in.
 */
final class LoopProgress {
  private long nextPass;

  /** The position of the other ranks, while this rank is catching up with them. */
  private @Nullable DataPosition target;

  long openPass() {
    return nextPass++;
  }

  /**
   * Notes that the program is reading from this pass again. The numbers of passes nested in it are
   * reused, because a joiner that skips the outer pass never opens the nested ones.
   */
  void resume(long pass) {
    nextPass = pass + 1;
  }

  DataPosition betweenPasses() {
    return DataPosition.before(nextPass);
  }

  /** Starts to skip passes until the program reaches the other ranks' position. */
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

  /**
   * Called in a pass that is not skipped. Returns the position to continue from, or null if this
   * rank was not catching up.
   */
  @Nullable DataPosition finishCatchingUp() {
    DataPosition position = target;
    target = null;
    return position;
  }
}
