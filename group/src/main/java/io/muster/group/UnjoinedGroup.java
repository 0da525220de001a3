package io.muster.group;

import io.muster.core.EvictedException;
import io.muster.core.View;
import io.muster.core.internal.Operation;
import io.muster.elastic.LossPolicy;
import io.muster.group.collective.AdmitOp;
import io.muster.group.collective.CollectiveOp;
import io.muster.group.collective.LocalCollectives;
import io.muster.group.collective.ValuedCollective;
import io.muster.group.diagnostics.GroupCounters;
import io.muster.group.membership.EntryMode;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * A group as a process sees it that is not a member yet. Its view has only this rank. A {@linkplain
 * EntryMode#LOCAL_JOINER local joiner}'s collectives run on that view, and every other operation
 * throws.
 */
final class UnjoinedGroup implements GroupOperations {
  private final NodeSettings settings;
  private final int rank;
  private final View view;
  private boolean closed;
  private Consumer<View> viewListener = _ -> {};

  UnjoinedGroup(NodeSettings settings) {
    this(settings, settings.rank(), settings.size());
  }

  /** Creates an elastic subgroup, in which this process will have that rank. */
  UnjoinedGroup(NodeSettings settings, int rank, int size) {
    this.settings = settings;
    this.rank = rank;
    int slot = Math.max(0, rank);
    view = new View(0, Math.max(size, slot + 1), List.of(slot));
  }

  /** Returns what an operation throws. */
  RuntimeException refusal() {
    if (closed) {
      return Group.closedRefusal();
    }
    return settings.entry() == EntryMode.REJOINER
        ? new EvictedException(
            "Rank "
                + settings.rank()
                + " was dropped, and has not been admitted again. Call join().")
        : new IllegalStateException(
            "This process is a joiner, and not a member yet. Call group.join() first, as in: if"
                + " (!group.isMember()) group.join();");
  }

  @Override
  public void submit(Operation<?> operation) {
    if (!closed
        && settings.entry() == EntryMode.LOCAL_JOINER
        && ValuedCollective.unwrap(operation) instanceof CollectiveOp collective
        && !(collective instanceof AdmitOp)) {
      LocalCollectives.run(collective, view);
    } else {
      throw refusal();
    }
  }

  @Override
  public boolean cancel(Operation<?> operation) {
    return false;
  }

  @Override
  public Operation<Boolean> revoke(String reason) {
    throw refusal();
  }

  @Override
  public Operation<GroupOperations> subgroup(List<Integer> ranks, @Nullable LossPolicy policy) {
    throw refusal();
  }

  @Override
  public Operation<Boolean> leave() {
    closed = true;
    Operation<Boolean> left = new Operation<>() {};
    left.succeed(true);
    return left;
  }

  @Override
  public List<Integer> awaitedBy(Operation<?> operation) {
    return List.of();
  }

  @Override
  public GroupCounters counters() {
    return GroupCounters.ZERO;
  }

  @Override
  public void onViewChange(Consumer<View> listener) {
    viewListener = listener;
  }

  /** Returns the listener that the group is to have once this rank is in it. */
  Consumer<View> viewListener() {
    return viewListener;
  }

  @Override
  public int rank() {
    return rank;
  }

  @Override
  public View view() {
    return view;
  }

  @Override
  public boolean isMember() {
    return false;
  }

  @Override
  public boolean isPresent(int rank) {
    return rank == this.rank;
  }

  @Override
  public int syncedRanks() {
    return 1;
  }
}
