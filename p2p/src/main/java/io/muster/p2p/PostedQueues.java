package io.muster.p2p;

import static java.util.Objects.requireNonNull;

import java.util.ArrayList;
import java.util.List;
import org.agrona.collections.Int2ObjectHashMap;
import org.jspecify.annotations.Nullable;

/**
 * The posted receives for one source, in a queue for each tag. A queue is a circle through the
 * receives' own links, so any of them can be taken out at once, and posting leaves no garbage.
 */
final class PostedQueues {
  private final Int2ObjectHashMap<Transfer> firstByTag = new Int2ObjectHashMap<>();

  void add(Transfer receive, boolean atFront) {
    Transfer first = firstByTag.get(receive.tag);
    Transfer last = first == null ? receive : requireNonNull(first.previous);
    link(last, receive);
    link(receive, first == null ? receive : first);
    receive.postedIn = this;
    if (first == null || atFront) {
      firstByTag.put(receive.tag, receive);
    }
  }

  private static void link(Transfer earlier, Transfer later) {
    earlier.next = later;
    later.previous = earlier;
  }

  void remove(Transfer receive) {
    Transfer next = requireNonNull(receive.next);
    if (next == receive) {
      firstByTag.remove(receive.tag);
    } else if (firstByTag.get(receive.tag) == receive) {
      firstByTag.put(receive.tag, next);
    }
    link(requireNonNull(receive.previous), next);
    receive.previous = null;
    receive.next = null;
    receive.postedIn = null;
  }

  /** Returns the first receive with the tag, if there is one. */
  @Nullable Transfer peek(int tag) {
    return firstByTag.isEmpty() ? null : firstByTag.get(tag);
  }

  List<Transfer> all() {
    List<Transfer> all = new ArrayList<>();
    for (Transfer first : firstByTag.values()) {
      Transfer each = first;
      do {
        all.add(each);
        each = requireNonNull(each.next);
      } while (each != first);
    }
    return all;
  }

  List<Integer> tags() {
    return List.copyOf(firstByTag.keySet());
  }

  int tagCount() {
    return firstByTag.size();
  }

  boolean isEmpty() {
    return firstByTag.isEmpty();
  }
}
