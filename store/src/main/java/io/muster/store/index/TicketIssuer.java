package io.muster.store.index;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * A client's side of its session: hands out tickets, and remembers those to cancel. Thread-safe.
 */
final class TicketIssuer {
  /** The session, or zero while there is none. */
  private long session;

  private long lastSequence;
  private int slots;
  private final Deque<Integer> freeSlots = new ArrayDeque<>();

  /** The tickets that have been given up, and that the index may not know to be closed. */
  private final Set<Ticket> cancelled = new LinkedHashSet<>();

  synchronized long session() {
    return session;
  }

  /** Starts to use a session, unless there is one already. An unused one soon expires. */
  synchronized void adopt(long id) {
    session = session == 0 ? id : session;
  }

  synchronized void onSessionEnded(long id) {
    session = session == id ? 0 : session;
  }

  /** Returns a new ticket, or null if there is no session. */
  synchronized @Nullable Ticket issue() {
    return session == 0
        ? null
        : new Ticket(session, freeSlots.isEmpty() ? slots++ : freeSlots.pop(), ++lastSequence);
  }

  synchronized void retire(Ticket ticket, boolean cancel) {
    freeSlots.push(ticket.slot());
    if (cancel) {
      cancelled.add(ticket);
    }
  }

  synchronized List<Ticket> cancelled() {
    return cancelled.isEmpty() ? List.of() : cancelled.stream().limit(Entry.MAX_BATCH).toList();
  }

  synchronized void onCancelled(List<Ticket> tickets) {
    tickets.forEach(cancelled::remove);
  }
}
