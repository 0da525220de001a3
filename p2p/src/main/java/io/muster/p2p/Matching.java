package io.muster.p2p;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Matches receives to messages by source and tag, as MPI does. It holds the <em>posted</em>
 * receives, which wait for a message, and the <em>unexpected</em> messages, which wait for a
 * receive. The oldest match wins, so each sender's messages with one tag keep their order.
 *
 * <p>There is a queue for each source and tag, so a match compares only the heads of queues, by the
 * order in which they came. Its cost does not grow with the number that wait.
 */
final class Matching {
  private final PostedQueues postedForAny = new PostedQueues();

  /** By rank, the posted receives that name it. */
  private final List<PostedQueues> posted = new ArrayList<>();

  /** By rank, its unexpected messages. */
  private final List<TagQueues<Envelope>> unexpected = new ArrayList<>();

  private long lastOrder;

  void growTo(int size) {
    while (posted.size() < size) {
      posted.add(new PostedQueues());
      unexpected.add(new TagQueues<>());
    }
  }

  /** Returns a number that is higher than that of any receive or message so far. */
  long nextOrder() {
    return ++lastOrder;
  }

  /**
   * Has a receive wait for a message.
   *
   * @param rematched whether it has lost its match. It is then older than all that wait, and goes
   *     first.
   */
  void post(Transfer receive, boolean rematched) {
    receive.order = rematched ? -nextOrder() : nextOrder();
    queuesOf(receive).add(receive, rematched);
  }

  private PostedQueues queuesOf(Transfer receive) {
    return receive.peer == Transfer.ANY_SOURCE ? postedForAny : posted.get(receive.peer);
  }

  private @Nullable Transfer peekReceive(int source, int tag) {
    Transfer named = posted.get(source).peek(tag);
    Transfer any = postedForAny.peek(tag);
    return any == null || (named != null && named.order < any.order) ? named : any;
  }

  /**
   * Returns the receive that a message goes to, if there is one. The probes before that one end.
   */
  @Nullable Transfer takeReceive(int source, int tag, long count) {
    for (Transfer receive; (receive = peekReceive(source, tag)) != null; ) {
      queuesOf(receive).remove(receive);
      if (!receive.isProbe()) {
        return receive;
      }
      receive.finishProbe(source, count);
    }
    return null;
  }

  boolean awaits(int source) {
    return !postedForAny.isEmpty() || !posted.get(source).isEmpty();
  }

  boolean awaits(int source, int tag) {
    return peekReceive(source, tag) != null;
  }

  /**
   * Returns the tags for which a receive would take a message from a source, some perhaps twice.
   */
  List<Integer> awaitedTags(int source) {
    return Stream.concat(postedForAny.tags().stream(), posted.get(source).tags().stream()).toList();
  }

  /** Returns the length of {@link #awaitedTags}. */
  int awaitedTagCount(int source) {
    return postedForAny.tagCount() + posted.get(source).tagCount();
  }

  /** Visits the posted receives. The action may fail them. */
  void forEachPending(Consumer<Transfer> action) {
    postedForAny.all().forEach(action);
    posted.forEach(named -> named.all().forEach(action));
  }

  /** Returns whether the next message with a tag from a source came before that order. */
  boolean holdsMessageBefore(int source, int tag, long order) {
    Envelope first = unexpected.get(source).peek(tag);
    return first != null && first.order() < order;
  }

  /** Returns whether a source has an unexpected message. */
  boolean holdsMessagesFrom(int source) {
    return !unexpected.get(source).isEmpty();
  }

  boolean holdsMessages() {
    return !unexpected.stream().allMatch(TagQueues::isEmpty);
  }

  void addUnexpected(Envelope envelope) {
    unexpected.get(envelope.source()).of(envelope.tag()).addLast(envelope);
  }

  /** Returns the oldest unexpected message that a receive would take, if there is one. */
  @Nullable Envelope peekEnvelope(Transfer receive) {
    if (receive.peer != Transfer.ANY_SOURCE) {
      return unexpected.get(receive.peer).peek(receive.tag);
    }
    Envelope oldest = null;
    for (int source = 0; source < unexpected.size(); source++) {
      Envelope first = unexpected.get(source).peek(receive.tag);
      if (first != null && (oldest == null || first.order() < oldest.order())) {
        oldest = first;
      }
    }
    return oldest;
  }

  @Nullable Envelope takeEnvelope(Transfer receive) {
    Envelope envelope = peekEnvelope(receive);
    return envelope == null ? null : unexpected.get(envelope.source()).remove(receive.tag);
  }

  /** Takes a message by the id of its RTS. The search is bounded by the sender's credits. */
  @Nullable Envelope takeRts(Inbox inbox, int source, int tag, int id) {
    return unexpected
        .get(source)
        .removeFirst(tag, envelope -> envelope.inbox().equals(inbox) && envelope.id() == id);
  }

  /**
   * Forgets the messages that wait at a sender that has gone. Its eager ones stay deliverable, and
   * so one that precedes them stays too: its receive must fail, and not get the next message
   * instead.
   */
  void dropLastRtsFrom(int source) {
    unexpected.get(source).removeLastWhile(envelope -> envelope.payload() == null);
  }
}
