package io.muster;

import io.muster.elastic.LossPolicy;
import io.muster.group.GroupOperations;
import io.muster.group.runtime.RankSession;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Holds an elastic subgroup, which is made again in each session of its root group. */
final class ElasticHandle implements Supplier<GroupHandle> {
  private final List<Integer> ranks;
  private final @Nullable LossPolicy policy;
  private final ViewListeners listeners;
  private volatile GroupHandle current;

  ElasticHandle(
      RankSession session,
      List<Integer> ranks,
      @Nullable LossPolicy policy,
      ViewListeners listeners) {
    this.ranks = ranks;
    this.policy = policy;
    this.listeners = listeners;
    current = makeIn(session);
  }

  private GroupHandle makeIn(RankSession session) {
    GroupOperations group =
        session.engine().call(() -> session.node().elasticSubgroup(ranks, policy));
    session.engine().update(_ -> group.onViewChange(listeners));
    return new GroupHandle(session, group);
  }

  /** Follows a rank that is about to rejoin in a new session. */
  void moveTo(RankSession session) {
    current = makeIn(session);
  }

  @Override
  public GroupHandle get() {
    return current;
  }
}
