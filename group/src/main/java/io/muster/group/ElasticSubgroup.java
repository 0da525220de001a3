package io.muster.group;

import io.muster.collectives.Blocks;
import io.muster.collectives.Signature;
import io.muster.core.CollectiveMismatchException;
import io.muster.core.DType;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.RevokedException;
import io.muster.core.View;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.core.memory.HostMemory;
import io.muster.elastic.LossPolicy;
import io.muster.group.collective.CallLabel;
import io.muster.group.collective.CollectiveOp;
import io.muster.group.diagnostics.GroupCounters;
import io.muster.transport.PeerAddress;
import java.lang.foreign.MemorySegment;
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
 * made different calls, have messages under way, or have not resumed it, the new subgroup is
 * revoked first. Otherwise a later call would silently meet the wrong partner.
 */
final class ElasticSubgroup implements GroupOperations {
  private static final String UNDER_WAY =
      "operations were under way in it while it took a rank back";

  /** A former subgroup. The operation ends when this rank has begun to leave it. */
  private static final class Retirement extends Operation<Boolean> {
    final Group group;

    /** Its ranks that are in the next subgroup too. */
    final List<Integer> stayers;

    final boolean hadTransfers;
    CollectiveOp barrier = new CollectiveOp();
    private int attempts;

    Retirement(Group group, List<Integer> stayers) {
      this.group = group;
      this.stayers = stayers;
      hadTransfers =
          group.failTransfers(
              transfer ->
                  new RevokedException(
                      "The %s was under way while its subgroup took a rank back. Call resume() on that subgroup, on all its members."
                          .formatted(transfer)));
      callBarrier();
    }

    /**
     * The barrier is an all-to-all, whose frames come behind each peer's messages. Its attempts are
     * numbered, because a failed one may have been paired with a call of another rank's program.
     */
    void callBarrier() {
      int slots = group.view().size();
      Signature signature =
          Signature.divided(
              Signature.Kind.ALL_TO_ALL,
              DType.INT8,
              Blocks.even(slots, 1),
              ReduceOp.SUM,
              Signature.NO_ROOT);
      String label =
          "the readmission of a rank (attempt %d), during which no collective may be called"
              .formatted(++attempts);
      barrier =
          new CollectiveOp().set(signature, zeros(slots), zeros(slots)).as(CallLabel.of(label));
      group.submit(barrier);
    }

    private static HostMemory zeros(int bytes) {
      return new HostMemory(MemorySegment.ofArray(new byte[bytes]));
    }

    /** Returns why the next subgroup must be revoked, if it must. The barrier has ended. */
    @Nullable String fault() {
      if (barrier.failure() instanceof RevokedException && group.isRevokedItself()) {
        return "it had not been resumed when it took a rank back";
      }
      boolean wasInUse =
          hadTransfers
              || barrier.failure() instanceof CollectiveMismatchException
              || stayers.stream().anyMatch(group::holdsMessagesFrom);
      return wasInUse ? UNDER_WAY : null;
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
    List<Integer> stayers =
        Ranks.where(
            ranks.size(),
            index ->
                members.containsKey(ranks.get(index))
                    && !isNew(members.get(ranks.get(index)), madeFrom.get(ranks.get(index))));
    madeFrom = members;
    if (current instanceof Group former && former.isMember()) {
      former.onViewChange(_ -> {});
      retiring.add(new Retirement(former, stayers));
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
      if (first.barrier.failure() instanceof RankFailedException && first.group.isMember()) {
        first.callBarrier(); // A lost rank says nothing of whether the others' calls match.
        continue;
      }
      String fault = first.fault();
      if (fault != null && current.isMember()) {
        var _ = current.revoke(fault);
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
