package io.muster.p2p;

import java.util.Arrays;
import java.util.List;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Receives that wait for a message, and messages that wait for a receive. The oldest match wins.
 */
final class Matching {
  private final TagQueues<Transfer> receives = new TagQueues<>();
  private final TagQueues<Envelope> envelopes = new TagQueues<>();

  /** How many receives wait for each source, after those for any source at index 0. */
  private int[] waiting = new int[1];

  void growTo(int size) {
    waiting = Arrays.copyOf(waiting, size + 1);
  }

  /** Has a receive wait. One that lost its match is older than any that wait, and so goes first. */
  void await(Transfer receive, boolean again) {
    if (again) {
      receives.of(receive.tag).addFirst(receive);
    } else {
      receives.of(receive.tag).addLast(receive);
    }
    waiting[receive.peer + 1]++;
  }

  @Nullable Transfer takeReceive(int source, int tag) {
    Transfer receive = receives.take(tag, source, (from, candidate) -> candidate.accepts(from));
    if (receive != null) {
      waiting[receive.peer + 1]--;
    }
    return receive;
  }

  boolean awaits(int source) {
    return waiting[0] + waiting[source + 1] > 0;
  }

  boolean awaits(int source, int tag) {
    return receives.has(tag, receive -> receive.accepts(source));
  }

  List<Integer> awaitedTags() {
    return receives.tags();
  }

  boolean isIdle() {
    return receives.isEmpty();
  }

  /** Drops the receives that {@code failed} fails and returns true for. */
  void removeIf(Predicate<Transfer> failed) {
    receives.removeIf(
        receive -> {
          boolean drop = failed.test(receive);
          waiting[receive.peer + 1] -= drop ? 1 : 0;
          return drop;
        });
  }

  boolean holdsMessages() {
    return !envelopes.isEmpty();
  }

  boolean holdsMessageFor(Transfer receive) {
    return envelopes.has(receive.tag, envelope -> receive.accepts(envelope.source()));
  }

  void hold(Envelope envelope) {
    envelopes.of(envelope.tag()).addLast(envelope);
  }

  @Nullable Envelope takeEnvelope(Transfer receive) {
    return envelopes.isEmpty()
        ? null
        : envelopes.take(
            receive.tag,
            receive.peer,
            (peer, envelope) -> peer == envelope.source() || peer == Transfer.ANY_SOURCE);
  }

  @Nullable Envelope takeAnnounced(int source, int tag, int id) {
    return envelopes.take(
        tag, source, (from, envelope) -> envelope.source() == from && envelope.id() == id);
  }

  /** Forgets the messages whose payloads a sender took with it. Whole ones stay deliverable. */
  void dropAnnounced(int source) {
    envelopes.removeIf(envelope -> envelope.source() == source && envelope.payload() == null);
  }
}
