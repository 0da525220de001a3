package io.muster.p2p;

import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The sends to one peer that have not begun. Both the first of all and the first with a given tag
 * can be taken in constant time, because each send is in a linked list and in its tag's queue.
 */
final class Backlog {
  private final TagQueues<Transfer> byTag = new TagQueues<>();
  private @Nullable Transfer first;
  private @Nullable Transfer last;

  boolean isEmpty() {
    return first == null;
  }

  void add(Transfer send) {
    byTag.of(send.tag).addLast(send);
    send.previous = last;
    if (last == null) {
      first = send;
    } else {
      last.next = send;
    }
    last = send;
  }

  @Nullable Transfer peek() {
    return first;
  }

  @Nullable Transfer peek(int tag) {
    return byTag.peek(tag);
  }

  /** Removes the first send with a tag, which must exist. */
  void remove(int tag) {
    Transfer send = byTag.remove(tag);
    if (send.previous == null) {
      first = send.next;
    } else {
      send.previous.next = send.next;
    }
    if (send.next == null) {
      last = send.previous;
    } else {
      send.next.previous = send.previous;
    }
    send.previous = null;
    send.next = null;
  }

  /** Removes and returns all the sends, in the order in which they were posted. */
  List<Transfer> takeAll() {
    List<Transfer> sends = new ArrayList<>();
    for (Transfer send; (send = first) != null; remove(send.tag)) {
      sends.add(send);
    }
    return sends;
  }
}
