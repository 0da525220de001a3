package io.muster.p2p;

import io.muster.core.internal.Durations;
import java.util.Comparator;
import java.util.NavigableSet;
import java.util.TreeSet;
import java.util.function.Function;

/**
 * The receives that have a timeout of their own. It limits only the wait for a match: a message
 * that has begun to come is never dropped for it, and the group's timeout bounds the rest.
 */
final class ReceiveDeadlines {
  private record Entry(long deadlineNs, long serial, Transfer receive) {}

  private static final Comparator<Entry> SOONEST_FIRST =
      (one, other) ->
          one.deadlineNs != other.deadlineNs
              ? Long.signum(one.deadlineNs - other.deadlineNs)
              : Long.compare(one.serial, other.serial);

  private final NavigableSet<Entry> entries = new TreeSet<>(SOONEST_FIRST);
  private long added;

  /** Adds a receive that has its start time, and has not ended. */
  void add(Transfer receive) {
    if (receive.timeoutNs() < Durations.FOREVER_NS) {
      Entry entry = new Entry(receive.startNs() + receive.timeoutNs(), added++, receive);
      entries.add(entry);
      receive.whenDone(() -> entries.remove(entry));
    }
  }

  /**
   * Fails the receives that are overdue, and returns how many. A matched one may yet lose its
   * match.
   */
  int expire(long nowNs, Function<Transfer, RuntimeException> failure) {
    int expired = 0;
    for (Entry entry = entries.isEmpty() ? null : entries.first();
        entry != null && nowNs - entry.deadlineNs >= 0;
        entry = entries.higher(entry)) {
      if (!entry.receive.isMatched) {
        entry.receive.fail(failure.apply(entry.receive));
        expired++;
      }
    }
    return expired;
  }
}
