package io.muster.store.cluster;

import io.muster.store.net.Timeouts;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Tells which clients have gone. A session lives for as long as a connection that has used it is
 * open, however long its client is paused. TCP keep-alives end the connections of a dead host.
 * Thread-safe.
 */
final class SessionTracker {
  /** How long a client has to connect again. */
  private static final long RECONNECT_NS = Timeouts.FAILURE.toNanos() / 2;

  /** How long it has to find a leader that it has not been connected to. */
  private static final long FIND_LEADER_NS = Timeouts.FAILURE.toNanos();

  /** How many open connections have used each session. */
  private final Map<Long, Integer> connections = new HashMap<>();

  /** The {@link System#nanoTime} at which each session without a connection expires. */
  private final Map<Long, Long> deadlines = new HashMap<>();

  /** Notes that a connection has changed from one session to another. Zero stands for none. */
  synchronized void onChange(long from, long to) {
    if (to != 0) {
      connections.merge(to, 1, Integer::sum);
      deadlines.remove(to);
    }
    if (from != 0
        && connections.compute(from, (_, count) -> count == null || count == 1 ? null : count - 1)
            == null) {
      deadlines.put(from, System.nanoTime() + RECONNECT_NS);
    }
  }

  /**
   * Returns those of the index's sessions that have expired. With none, it starts their time anew.
   */
  synchronized List<Long> expired(Set<Long> sessions) {
    long nowNs = System.nanoTime();
    deadlines.keySet().retainAll(sessions);
    return sessions.stream()
        .filter(session -> !connections.containsKey(session))
        .filter(
            session -> nowNs - deadlines.computeIfAbsent(session, _ -> nowNs + FIND_LEADER_NS) > 0)
        .toList();
  }
}
