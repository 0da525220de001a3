package io.muster.p2p;

import static java.util.Objects.requireNonNull;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.agrona.collections.Int2ObjectHashMap;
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

  /** Returns the first item with the tag, if there is one. */
  @Nullable T peek(int tag) {
    ArrayDeque<T> queue = queues.isEmpty() ? null : queues.get(tag);
    return queue == null ? null : queue.peek();
  }

  /** Removes and returns the first item with the tag, which must exist. */
  T remove(int tag) {
    ArrayDeque<T> queue = requireNonNull(queues.get(tag));
    T first = queue.remove();
    if (queue.isEmpty()) {
      spare = queues.remove(tag);
    }
    return first;
  }

  /** Removes and returns the first item with the tag that passes a test, if there is one. */
  @Nullable T removeFirst(int tag, Predicate<T> test) {
    ArrayDeque<T> queue = queues.get(tag);
    T found = queue == null ? null : queue.stream().filter(test).findFirst().orElse(null);
    if (found != null && requireNonNull(queue).remove(found) && queue.isEmpty()) {
      queues.remove(tag);
    }
    return found;
  }

  int tagCount() {
    return queues.size();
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

  /** Removes items from the end of each queue, until one fails a test. */
  void removeLastWhile(Predicate<T> test) {
    for (int tag : tags()) {
      ArrayDeque<T> queue = requireNonNull(queues.get(tag));
      while (!queue.isEmpty() && test.test(queue.getLast())) {
        queue.removeLast();
      }
      if (queue.isEmpty()) {
        queues.remove(tag);
      }
    }
  }

  boolean isEmpty() {
    return queues.isEmpty();
  }
}
