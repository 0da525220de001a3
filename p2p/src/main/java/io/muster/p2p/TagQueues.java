package io.muster.p2p;

import static java.util.Objects.requireNonNull;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Iterator;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.agrona.collections.Int2ObjectHashMap;
import org.agrona.collections.IntObjPredicate;
import org.jspecify.annotations.Nullable;

/** A first-in, first-out queue for each tag. */
final class TagQueues<T> {
  private final Int2ObjectHashMap<ArrayDeque<T>> queues = new Int2ObjectHashMap<>();

  /** The last queue that ran empty. Most programs would otherwise make one for every message. */
  private @Nullable ArrayDeque<T> spare;

  /** Returns the queue for a tag, to add to. */
  Deque<T> of(int tag) {
    ArrayDeque<T> queue = queues.get(tag);
    if (queue == null) {
      queue = spare != null ? spare : new ArrayDeque<>(2);
      spare = null;
      queues.put(tag, queue);
    }
    return queue;
  }

  /**
   * Removes and returns the first item with the tag that passes the test. The test is given {@code
   * argument}, so that it need not be a capturing lambda, which would be allocated.
   */
  @Nullable T take(int tag, int argument, IntObjPredicate<T> test) {
    ArrayDeque<T> queue = queues.get(tag);
    if (queue == null) {
      return null;
    }
    T found =
        test.test(argument, queue.element())
            ? queue.remove()
            : takeFromBehind(queue, argument, test);
    if (queue.isEmpty()) {
      spare = queues.remove(tag);
    }
    return found;
  }

  private @Nullable T takeFromBehind(ArrayDeque<T> queue, int argument, IntObjPredicate<T> test) {
    for (Iterator<T> items = queue.iterator(); items.hasNext(); ) {
      T item = items.next();
      if (test.test(argument, item)) {
        items.remove();
        return item;
      }
    }
    return null;
  }

  boolean has(int tag, Predicate<T> test) {
    ArrayDeque<T> queue = queues.get(tag);
    return queue != null && queue.stream().anyMatch(test);
  }

  List<Integer> tags() {
    return List.copyOf(queues.keySet());
  }

  void forEach(Consumer<T> action) {
    tags().forEach(tag -> of(tag).forEach(action));
  }

  void removeIf(Predicate<T> test) {
    for (int tag : tags()) {
      ArrayDeque<T> queue = requireNonNull(queues.get(tag));
      if (queue.removeIf(test) && queue.isEmpty()) {
        queues.remove(tag);
      }
    }
  }

  boolean isEmpty() {
    return queues.isEmpty();
  }
}
