package io.muster.p2p;

import java.util.ArrayDeque;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;

/**
 * Transfers that wait for the work that the program has queued on a device's stream, and later ones
 * that must stay behind them to keep a tag in order.
 */
final class StreamWaitQueue {
  /**
   * What must stay in order. Any two receives with one tag may want the same message, so they all
   * have the destination -1.
   */
  private record Key(int destination, int tag) {}

  private final Map<Key, ArrayDeque<Transfer>> queues = new LinkedHashMap<>();

  boolean isEmpty() {
    return queues.isEmpty();
  }

  /** Takes a transfer and returns true, unless it may start at once. */
  boolean defer(Transfer transfer) {
    Key key = new Key(transfer.isSend ? transfer.peer : -1, transfer.tag);
    if (transfer.device == null && !queues.containsKey(key)) {
      return false;
    }
    transfer.recordStreamEvent();
    queues.computeIfAbsent(key, _ -> new ArrayDeque<>()).add(transfer);
    return true;
  }

  /** Starts the transfers that need wait no longer, and returns how many have left the queue. */
  int release(Consumer<Transfer> start) {
    int work = 0;
    for (ArrayDeque<Transfer> queue : queues.values()) {
      for (; !queue.isEmpty() && queue.element().isStreamReady(); work++) {
        Transfer transfer = queue.remove();
        if (!transfer.isDone()) {
          start.accept(transfer);
        }
      }
    }
    queues.values().removeIf(ArrayDeque::isEmpty);
    return work;
  }

  /** Visits the transfers. The action may fail them. */
  void forEachPending(Consumer<Transfer> action) {
    for (ArrayDeque<Transfer> queue : queues.values()) {
      queue.removeIf(Transfer::isDone); // Some may have been cancelled, or have timed out.
      queue.forEach(action);
      queue.removeIf(Transfer::isDone);
    }
    queues.values().removeIf(ArrayDeque::isEmpty);
  }
}
