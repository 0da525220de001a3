package io.muster.tests.sim;

import java.util.Random;

/**
 * One step of the job that every rank runs.
 *
 * @param choice picks the collective, the subgroups, or the rank that misbehaves
 */
record Step(Kind kind, int count, int choice, boolean inPlace) {
  enum Kind {
    ALL_REDUCE(16),
    /** Of any other kind, but for those on byte arrays. */
    COLLECTIVE(26),
    /** A collective in two parts: on byte arrays, or the dynamic all-to-all. */
    BYTES(4),
    BARRIER(3),
    ADMIT_WAITING(18),
    RECOVER(2),
    EXTEND(3),
    RING(6),
    MISMATCH(3),
    LATE(1),
    /** Closes the last two subgroups, and makes two that may overlap or nest. */
    NEW_SUBGROUPS(8),
    /** A collective in the root group and in each subgroup, all at once. */
    IN_EVERY_GROUP(5),
    REVOKE(5),
    /** One rank evicts another during a collective. It takes the place of some other steps. */
    EVICT(0);

    private final int percent;

    Kind(int percent) {
      this.percent = percent;
    }
  }

  static Step random(Random random) {
    int kind = 0;
    for (int pick = random.nextInt(100); pick >= Kind.values()[kind].percent; kind++) {
      pick -= Kind.values()[kind].percent;
    }
    return of(Kind.values()[kind], random);
  }

  /** Most counts are single-phase, some need the commit barrier, and a few take several chunks. */
  static Step of(Kind kind, Random random) {
    int count =
        random.nextInt(4) > 0
            ? random.nextInt(9)
            : random.nextInt(4) > 0 ? 2100 : random.nextInt(6) > 0 ? 17_000 : 90_000;
    return new Step(kind, count, random.nextInt(1_000_000), random.nextInt(4) > 0);
  }

  /**
   * A step whose chunks go by reference. The smallest are on either side of where that begins, for
   * any number of ranks. The largest are staged or read through the kernel, and reuse their staging
   * buffers.
   */
  static Step forSharedHeaps(Random random) {
    int count =
        switch (random.nextInt(12)) {
          case 0 -> 900_000;
          case 1, 2, 3 -> 2000 + random.nextInt(8000);
          default -> random.nextBoolean() ? 17_000 : 90_000;
        };
    Kind kind =
        random.nextBoolean()
            ? Kind.ALL_REDUCE
            : random.nextInt(3) > 0 ? Kind.COLLECTIVE : Kind.RING;
    return new Step(kind, count, random.nextInt(1_000_000), random.nextInt(3) > 0);
  }
}
