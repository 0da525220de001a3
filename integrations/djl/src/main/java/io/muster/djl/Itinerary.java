package io.muster.djl;

import org.jspecify.annotations.Nullable;

/**
 * Where this rank's program is, and where the group's is.
 *
 * <p>A joiner runs the same program from its start, whose loops Muster cannot skip. So it
 * <em>catches up</em>: its passes are empty until it opens the one that the others are in.
 */
final class Itinerary {
  private long nextPass;
  private @Nullable Place target;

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

  Place betweenPasses() {
    return new Place(nextPass, 0, Place.NO_DATASET);
  }

  /** Notes where the others are. */
  void follow(Place others) {
    target = others;
  }

  boolean isCatchingUp() {
    return target != null && !target.equals(betweenPasses());
  }

  /** Returns whether the others have left this pass, or never opened it. */
  boolean skips(long pass) {
    if (target != null && target.dataset() == Place.NO_DATASET && target.pass() <= pass) {
      target = null;
    }
    return target != null && target.pass() != pass;
  }

  /** Ends the catching up, in a pass that is not skipped. Returns where to go on, if elsewhere. */
  @Nullable Place arrive() {
    Place place = target;
    target = null;
    return place;
  }
}
