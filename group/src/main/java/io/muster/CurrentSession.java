package io.muster;

import io.muster.group.runtime.RankSession;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Holds the session that a root group's calls go to. A rank that was dropped rejoins in a new
 * session, so that no frame or message of the old one can reach it.
 */
final class CurrentSession implements Supplier<GroupHandle> {
  private final ReentrantLock rejoining = new ReentrantLock();
  private final ViewListeners.Caller listenerCaller = new ViewListeners.Caller();
  private final ViewListeners viewListeners = new ViewListeners(listenerCaller);

  /** The open elastic subgroups, in the order in which they were made. */
  private final Set<ElasticHandle> elasticSubgroups =
      Collections.synchronizedSet(new LinkedHashSet<>());

  private volatile GroupHandle current;
  private volatile @Nullable RankSession successor;
  private volatile boolean closed;

  CurrentSession(RankSession first) {
    current = handleOf(first);
  }

  private GroupHandle handleOf(RankSession session) {
    session.engine().update(node -> node.group().onViewChange(viewListeners));
    return new GroupHandle(session, null);
  }

  ViewListeners viewListeners() {
    return viewListeners;
  }

  @Override
  public GroupHandle get() {
    return current;
  }

  /** Has an elastic subgroup follow this rank when it rejoins, and returns what ends that. */
  Runnable keep(ElasticHandle subgroup) {
    elasticSubgroups.add(subgroup);
    return () -> elasticSubgroups.remove(subgroup);
  }

  List<Integer> join() {
    rejoining.lock();
    try {
      RankSession former = current.session();
      if (former.node().isEvicted()) {
        RankSession next = former.successor();
        successor = next;
        if (closed) {
          next.close();
        }
        next.connectOrClose();
        current = handleOf(next);
        List.copyOf(elasticSubgroups).forEach(subgroup -> subgroup.moveTo(next));
        former.close();
      }
    } finally {
      rejoining.unlock();
    }
    RankSession session = current.session();
    return session.engine().call(session.node()::join);
  }

  void close() {
    closed = true;
    RankSession next = successor;
    current.session().close();
    if (next != null) {
      next.close();
    }
    listenerCaller.close();
  }
}
