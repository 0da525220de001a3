package io.muster.elastic.rendezvous;

import io.muster.core.internal.Ranks;
import java.util.BitSet;
import java.util.Collection;
import java.util.List;

/**
 * What the {@link Registry} has its clients tell the user. A reason for a refusal follows a colon,
 * and so starts in lower case. A hint follows another sentence, and so starts with a space.
 */
final class RegistryMessages {
  static final String DUPLICATE =
      "rank %d is a duplicate: another process already holds it. Give each process its own RANK,"
          + " and each job its own rendezvous. To take the place of a process that has gone, set"
          + " MUSTER_JOINING=auto.";

  static final String REPLACES_LOST_RANK =
      "the job is already running, and has lost that rank. To rejoin it, set MUSTER_JOINING=auto.";

  static final String GROUP_ENDED_BEFORE_JOIN =
      "the group has ended before it could admit this process. Start the process again, and it will"
          + " found a new group.";
  static final String GROUP_ENDED =
      "the group has ended: none of its members is left to admit a joiner.";

  static final String RANK_HELD = " Another process holds rank %d.";
  static final String DUPLICATE_REFUSED = " A second process claimed rank %d and was refused.";
  static final String WRONG_SECRET = " A process with another MUSTER_SECRET was turned away.";
  static final String WRONG_ENCRYPTION = " A process with another MUSTER_ENCRYPT was turned away.";
  static final String OTHER_SIZE =
      " Rank %d gives the size as %d, not %d: set the same WORLD_SIZE on every rank, or have the"
          + " smaller group call extendTo.";
  static final String GROUP_RUNNING =
      " A group is already running here; to replace one of its ranks, set MUSTER_JOINING=auto.";

  static final String GROUP_STOPPING =
      " The ranks of an earlier group have been asked to stop, and have not all done so.";

  private RegistryMessages() {}

  static String sizesDiffer(Registration one, Registration other) {
    return "rank %d gives the size as %d, but rank %d gives it as %d. Set the same WORLD_SIZE on every rank."
        .formatted(one.rank(), one.size(), other.rank(), other.size());
  }

  /** Returns a hint for a joiner, on how far these founders are from forming a group. */
  static String progressOf(Collection<Registration> founders) {
    List<Integer> present = founders.stream().map(Registration::rank).toList();
    BitSet bits = Ranks.toBits(present);
    int size = founders.stream().mapToInt(Registration::size).min().orElse(0);
    String missing = Ranks.name(Ranks.where(size, rank -> !bits.get(rank)));
    return present.isEmpty()
        ? " No rank has come."
        : " Waiting to found one: " + Ranks.name(present) + ". Missing: " + missing + ".";
  }
}
