package io.muster.store.index;

import static java.util.Objects.requireNonNull;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The part of the index that lists the clients' sessions, and the last {@link Ticket} that was
 * closed in each of their slots.
 */
final class SessionTable {
  /**
   * A closed ticket.
   *
   * @param answer that of the command which used it, or empty if it was cancelled
   * @param held the version that the command holds, until the ticket is cancelled
   */
  @SuppressWarnings("ArrayRecordComponent")
  record Closed(Ticket ticket, byte[] answer, @Nullable VersionId held) {
    void encode(Encoder out) {
      ticket.encode(out);
      out.putBytes(answer).putBoolean(held != null);
      if (held != null) {
        held.encode(out);
      }
    }

    static Closed decode(Decoder in) {
      return new Closed(
          Ticket.decode(in),
          in.getBytes(2 * Entry.MAX_BATCH),
          in.getBoolean() ? VersionId.decode(in) : null);
    }
  }

  private final VersionTable versions;

  /** By session and slot. */
  private final Map<Long, Map<Integer, Closed>> sessions = new HashMap<>();

  SessionTable(VersionTable versions) {
    this.versions = versions;
  }

  Set<Long> ids() {
    return Set.copyOf(sessions.keySet());
  }

  Stream<Closed> allClosed() {
    return sessions.values().stream().flatMap(slots -> slots.values().stream());
  }

  void open(long session) {
    sessions.put(session, new TreeMap<>());
  }

  void end(long session) {
    Map<Integer, Closed> slots = sessions.remove(session);
    if (slots != null) {
      slots.values().forEach(this::releaseHold);
    }
  }

  private @Nullable Closed lastIn(Ticket ticket) {
    return sessions.getOrDefault(ticket.session(), Map.of()).get(ticket.slot());
  }

  boolean isOpen(Ticket ticket) {
    Closed last = lastIn(ticket);
    return last == null
        ? sessions.containsKey(ticket.session())
        : last.ticket.sequence() < ticket.sequence();
  }

  /** Returns the answer that was given to a closed ticket, or nothing if it is no longer kept. */
  byte[] answerTo(Ticket ticket) {
    Closed last = lastIn(ticket);
    return last != null && last.ticket.equals(ticket) ? last.answer : new byte[0];
  }

  void close(Closed closed) {
    if (closed.held != null) {
      versions.hold(closed.held);
    }
    releaseHold(
        requireNonNull(sessions.get(closed.ticket.session())).put(closed.ticket.slot(), closed));
  }

  /** Closes a ticket, or releases the version that it holds. */
  void cancel(Ticket ticket) {
    if (isOpen(ticket) || answerTo(ticket).length > 0) {
      close(new Closed(ticket, new byte[0], null));
    }
  }

  private void releaseHold(@Nullable Closed closed) {
    if (closed != null && closed.held != null) {
      versions.release(closed.held);
    }
  }
}
