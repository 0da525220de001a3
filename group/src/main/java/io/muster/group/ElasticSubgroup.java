package io.muster.group;

import io.muster.core.CollectiveMismatchException;
import io.muster.core.RankFailedException;
import io.muster.core.View;
import io.muster.core.internal.Operation;
import io.muster.elastic.LossPolicy;
import io.muster.group.collective.CallLabel;
import io.muster.group.collective.CollectiveOp;
import io.muster.group.diagnostics.GroupCounters;
import io.muster.transport.PeerAddress;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * A subgroup that takes ranks back. It is a series of {@link Subgroup}s: whenever the root group
 * admits a process to a listed slot, every listed rank makes the next one from the membership of
 * that very decision. So all work out the same key, the joiner too.
 *
 * <p>The former subgroup is then <em>retired</em>: its ranks meet in a last barrier, behind the
 * collectives that they have called, and leave it.
 *
 * <p>Invariant: no call goes to a subgroup before the former ones are retired. If their ranks have
 * made different calls, or have messages under way, the new subgroup is revoked first. Otherwise a
 * later call would silently meet the wrong partner.
 */
final class ElasticSubgroup implements GroupOperations {
  private static final CallLabel LAST_BARRIER =
      CallLabel.of("the readmission of a rank, during which no collective may be called");

  /** A former subgroup. The operation ends when this rank has begun to leave it. */
  private static final class Retirement extends Operation<Boolean> {
    final Group group;
    CollectiveOp barrier = new CollectiveOp();

    Retirement(Group group) {
      this.group = group;
      callBarrier();
    }

    void callBarrier() {
      barrier = new CollectiveOp().as(LAST_BARRIER);
      group.submit(barrier);
    }
  }

  private final List<Integer> ranks;
  private final @Nullable LossPolicy policy;
  private final Consumer<ElasticSubgroup> onClosed;
  private final Queue<Retirement> retiring = new ArrayDeque<>();
  private volatile GroupOperations current;

  /** The root group's members when {@link #current} was made. */
  private Map<Integer, PeerAddress> madeFrom = Map.of();

  private Consumer<View> viewListener = _ -> {};

  /** Creates one that is {@code unjoined} until {@link #follow} is first called. */
  ElasticSubgroup(
      List<Integer> ranks,
      @Nullable LossPolicy policy,
      GroupOperations unjoined,
      Consumer<ElasticSubgroup> onClosed) {
    this.ranks = ranks;
    this.policy = policy;
    this.onClosed = onClosed;
    current = unjoined;
  }

  /** Makes the next subgroup, if a listed slot has a process that the current one never had. */
  void follow(Group root) {
    Map<Integer, PeerAddress> members = root.appliedMembership().members();
    if (ranks.stream().noneMatch(rank -> isNew(members.get(rank), madeFrom.get(rank)))) {
      return;
    }
    madeFrom = members;
    if (current instanceof Group former && former.isMember()) {
      former.onViewChange(_ -> {});
      retiring.add(new Retirement(former));
    }
    current = root.makeSubgroup(ranks, policy, true);
    current.onViewChange(viewListener);
    viewListener.accept(current.view());
  }

  private static boolean isNew(@Nullable PeerAddress now, @Nullable PeerAddress before) {
    return now != null && (before == null || now.incarnation() != before.incarnation());
  }

  boolean isRetiring() {
    return !retiring.isEmpty();
  }

  /** Leaves the former subgroups whose barriers have ended. Returns the work done. */
  int tick() {
    int work = 0;
    for (Retirement first; (first = retiring.peek()) != null && first.barrier.isDone(); work++) {
      RuntimeException failure = first.barrier.failure();
      if (failure instanceof RankFailedException && first.group.isMember()) {
        first.callBarrier(); // A lost rank says nothing of whether the others' calls match.
        continue;
      }
      if ((failure instanceof CollectiveMismatchException || first.group.hasUnfinishedMessages())
          && current.isMember()) {
        var _ = current.revoke("operations were under way in it while it took a rank back");
      }
      var _ = first.group.leave();
      retiring.remove().succeed(true);
    }
    return work;
  }

  @Override
  public @Nullable Operation<?> prerequisite() {
    return retiring.peek();
  }

  @Override
  public void submit(Operation<?> operation) {
    assert retiring.isEmpty() : "a call is submitted before its prerequisite has ended";
    current.submit(operation);
  }

  @Override
  public boolean cancel(Operation<?> operation) {
    return current.cancel(operation);
  }

  @Override
  public Operation<Boolean> revoke(String reason) {
    return current.revoke(reason);
  }

  @Override
  public Operation<GroupOperations> subgroup(List<Integer> some, @Nullable LossPolicy ownPolicy) {
    throw new IllegalStateException(
        "An elastic subgroup has no subgroups. Make another elastic subgroup of the root group.");
  }

  @Override
  public Operation<Boolean> leave() {
    for (Retirement each; (each = retiring.poll()) != null; each.succeed(true)) {
      var _ = each.group.leave();
    }
    onClosed.accept(this);
    return current.leave();
  }

  @Override
  public List<Integer> awaitedBy(Operation<?> operation) {
    return (retiring.isEmpty() ? current : retiring.element().group).awaitedBy(operation);
  }

  @Override
  public GroupCounters counters() {
    return current.counters();
  }

  @Override
  public void onViewChange(Consumer<View> listener) {
    viewListener = listener;
    current.onViewChange(listener);
  }

  @Override
  public int rank() {
    return current.rank();
  }

  @Override
  public View view() {
    return current.view();
  }

  @Override
  public boolean isMember() {
    return current.isMember();
  }

  @Override
  public boolean isPresent(int rank) {
    return current.isPresent(rank);
  }

  @Override
  public int syncedRanks() {
    return current.syncedRanks();
  }
}
