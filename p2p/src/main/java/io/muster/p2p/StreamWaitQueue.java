package io.muster.p2p;

import java.util.ArrayDeque;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Predicate;

/**
 * Transfers that wait for the work that the program has queued on their tensors, and those that
 * must stay behind them to keep a tag in order.
 */
final class StreamWaitQueue {
  /** Any two receives with one tag may want the same message, so their peer is left out. */
  private record Line(int destination, int tag) {}

  private final Map<Line, ArrayDeque<Transfer>> lines = new LinkedHashMap<>();

  boolean isEmpty() {
    return lines.isEmpty();
  }

  /** Takes a transfer and returns true, unless it may start at once. */
  boolean detain(Transfer transfer) {

    Line line = new Line(transfer.isSend ? transfer.peer : -1, transfer.tag);
    if (transfer.device == null && !lines.containsKey(line)) {
      return false;
    }
    transfer.mark();
    lines.computeIfAbsent(line, _ -> new ArrayDeque<>()).add(transfer);
    return true;
  }

  /** Starts the transfers whose time has come, and returns how many have left. */
  int release(Consumer<Transfer> start) {
    int work = 0;
    for (ArrayDeque<Transfer> line : lines.values()) {
      for (; !line.isEmpty() && line.element().hasWaitedEnough(); work++) {
        Transfer transfer = line.remove();
        if (!transfer.isDone()) {
          start.accept(transfer);
        }
      }
    }
    lines.values().removeIf(ArrayDeque::isEmpty);
    return work;
  }

  /** Drops the transfers that {@code failed} fails and returns true for. */
  void removeIf(Predicate<Transfer> failed) {
    lines.values().forEach(line -> line.removeIf(failed));
    lines.values().removeIf(ArrayDeque::isEmpty);
  }
}
