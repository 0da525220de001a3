package io.muster.tests.sim;

import java.util.Arrays;
import java.util.Random;

/**
 * One step of the job that every rank runs.
 *
 * @param special picks the root, or the rank that misbehaves
 */
record Step(Kind kind, int count, int special, boolean inPlace) {
  enum Kind {
    ALL_REDUCE,
    BROADCAST,
    BARRIER,
    ADMIT_WAITING,
    RECOVER,
    EXTEND,
    RING,
    MISMATCH,
    LATE
  }

  private static final int[] WEIGHTS = {36, 12, 6, 24, 3, 4, 10, 4, 1};

  static Step random(Random random) {
    int kind = 0;
    for (int pick = random.nextInt(100); pick >= WEIGHTS[kind]; kind++) {
      pick -= WEIGHTS[kind];
    }
    return of(Kind.values()[kind], random);
  }

  /** Most counts take one round, some the hold round too, and a few the scatter algorithm. */
  static Step of(Kind kind, Random random) {
    int count = random.nextInt(5) > 0 ? random.nextInt(9) : random.nextInt(4) > 0 ? 2100 : 17_000;
    return new Step(kind, count, random.nextInt(100), random.nextInt(4) > 0);
  }

  /** Returns a rank's input. Each rank has a bit of its own, so a sum shows who is in it. */
  static int[] input(int step, int rank, int count) {
    int[] values = new int[count];
    Arrays.setAll(values, i -> (1 + (step + i) % 7) << rank);
    return values;
  }
}
