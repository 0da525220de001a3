package io.muster.group.node;

import io.muster.core.View;
import io.muster.core.internal.Operation;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A rank's place in one group, which is the root group or a subgroup. */
public interface GroupOperations {
  /** Starts a collective or a transfer. */
  void submit(Operation<?> operation);

  /** Asks for a revocation. The operation ends when that has been agreed. */
  Operation<Boolean> revoke(String reason);

  /** Makes a subgroup of these ranks, once the collectives called so far have ended. */
  Operation<GroupOperations> subgroup(List<Integer> ranks, @Nullable Boolean throwsOnFailure);

  /** Starts to leave, unless it has. The operation ends when the program may go its way. */
  Operation<Boolean> leave();

  /** Returns the ranks that an operation is waiting for, as far as this rank knows. */
  List<Integer> awaitedBy(Operation<?> operation);

  GroupCounters counters();

  // The rest may be called from any thread.

  int rank();

  View view();

  boolean isMember();

  /** Returns whether a rank is a live member, or is connected and able to join. */
  boolean isPresent(int rank);

  /** Returns how many members of the view this rank has shaken hands with. */
  int syncedRanks();
}
