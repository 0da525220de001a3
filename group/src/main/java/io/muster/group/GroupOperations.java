package io.muster.group;

import io.muster.core.View;
import io.muster.core.internal.Operation;
import io.muster.elastic.LossPolicy;
import io.muster.group.diagnostics.GroupCounters;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * What a program can ask of one group. The engine's lock must be held, except where a method says
 * that any thread may call it.
 */
public interface GroupOperations {
  /** Starts a collective, a send or a receive. */
  void submit(Operation<?> operation);

  /** Returns an operation that must end before any is submitted, or null if there is none. */
  default @Nullable Operation<?> prerequisite() {
    return null;
  }

  /** Ends a receive that no message has matched, and returns whether the operation was one. */
  boolean cancel(Operation<?> operation);

  /** Requests a revocation. The operation ends when that has been agreed. */
  Operation<Boolean> revoke(String reason);

  /**
   * Makes a subgroup of these ranks, once the collectives called so far have ended here.
   *
   * @param policy null to inherit this group's policy
   */
  Operation<GroupOperations> subgroup(List<Integer> ranks, @Nullable LossPolicy policy);

  /** Starts to leave, unless it has. The operation ends when no buffer of the program is in use. */
  Operation<Boolean> leave();

  /** Returns the ranks that an operation is waiting for, as far as this rank knows. */
  List<Integer> awaitedBy(Operation<?> operation);

  GroupCounters counters();

  /**
   * Sets who is told when {@link #view} changes. It is called with the lock held, and must be
   * brief.
   */
  void onViewChange(Consumer<View> listener);

  /** Returns this rank's number. Any thread may call it. */
  int rank();

  /** Returns the view that the program sees. Any thread may call it. */
  View view();

  /** Returns whether this rank takes part. Any thread may call it. */
  boolean isMember();

  /** Returns whether a rank is a live member, or is able to join. Any thread may call it. */
  boolean isPresent(int rank);

  /** Returns how many members of the view have answered this rank. Any thread may call it. */
  int syncedRanks();
}
