package io.muster.p2p;

import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Matches receives to messages by source and tag, as MPI does. It holds the <em>posted</em>
 * receives, which wait for a message, and the <em>unexpected</em> messages, which wait for a
 * receive. The oldest match wins, so each sender's messages with one tag keep their order.
 */
final class Matching {
  private final TagQueues<Transfer> posted = new TagQueues<>();
  private final TagQueues<Envelope> unexpected = new TagQueues<>();

  /**
   * At index 0, how many posted receives take any source. At {@code rank + 1}, how many name a
   * rank.
   */
  private int[] waiting = new int[1];

  void growTo(int size) {
    waiting = Arrays.copyOf(waiting, size + 1);
  }

  /**
   * Has a receive wait for a message.
   *
   * @param rematched whether it has lost its match. It is then older than all that wait, and goes
   *     first.
   */
  void post(Transfer receive, boolean rematched) {
    if (rematched) {
      posted.of(receive.tag).addFirst(receive);
    } else {
      posted.of(receive.tag).addLast(receive);
    }
    waiting[receive.peer + 1]++;
  }

  @Nullable Transfer takeReceive(int source, int tag) {
    Transfer receive = posted.take(tag, source, (from, candidate) -> candidate.accepts(from));
    if (receive != null) {
      waiting[receive.peer + 1]--;
    }
    return receive;
  }

  boolean awaits(int source) {
    return waiting[0] + waiting[source + 1] > 0;
  }

  boolean awaits(int source, int tag) {
    return posted.has(tag, receive -> receive.accepts(source));
  }

  List<Integer> awaitedTags() {
    return posted.tags();
  }

  boolean isIdle() {
    return posted.isEmpty();
  }

  /** Visits the posted receives. The action may fail them. */
  void forEachPending(Consumer<Transfer> action) {
    posted.forEach(action);
    posted.removeIf(Transfer::isDone);
    Arrays.fill(waiting, 0);
    posted.forEach(receive -> waiting[receive.peer + 1]++);
  }

  boolean holdsMessages() {
    return !unexpected.isEmpty();
  }

  boolean hasUnexpectedFor(Transfer receive) {
    return unexpected.has(receive.tag, envelope -> receive.accepts(envelope.source()));
  }

  void addUnexpected(Envelope envelope) {
    unexpected.of(envelope.tag()).addLast(envelope);
  }

  @Nullable Envelope takeEnvelope(Transfer receive) {
    return unexpected.isEmpty()
        ? null
        : unexpected.take(
            receive.tag,
            receive.peer,
            (peer, envelope) -> peer == envelope.source() || peer == Transfer.ANY_SOURCE);
  }

  @Nullable Envelope takeRts(int source, int tag, int id) {
    return unexpected.take(
        tag, source, (from, envelope) -> envelope.source() == from && envelope.id() == id);
  }

  /** Forgets the messages that wait at a sender that has gone. Its eager ones stay deliverable. */
  void dropRtsFrom(int source) {
    unexpected.removeIf(envelope -> envelope.source() == source && envelope.payload() == null);
  }
}
