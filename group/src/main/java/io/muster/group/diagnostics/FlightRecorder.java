package io.muster.group.diagnostics;

import io.muster.core.internal.Durations;
import io.muster.core.internal.Operation;
import io.muster.group.collective.CollectiveOp;
import io.muster.p2p.Transfer;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.List;
import java.util.Queue;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * A rank's recent past, in all its groups: the last operations that have ended, and the last
 * protocol events. Those are ballots, decisions, and the transitions of disturbed collectives.
 *
 * <p>It is always on, so recording an operation builds no text and leaves no garbage. Protocol
 * events are rare, and are kept as text.
 */
public final class FlightRecorder {
  private static final int MAX_OPERATIONS = 32;
  private static final int MAX_EVENTS = 32;
  private static final int MAX_TEXT_CHARS = 200;

  /** Stands for a send or a receive in an entry, because a {@link Transfer} is reused. */
  private enum Direction {
    SEND,
    RECV
  }

  private record Event(String groupName, String text, long timeNs) {
    String describe(long nowNs) {
      String where = groupName.isEmpty() ? "" : " in " + groupName;
      return Durations.approximate(nowNs - timeNs) + " ago" + where + ", " + text;
    }
  }

  /** One operation that has ended. Entries are overwritten in turn. */
  private static final class Entry {
    String groupName = "";
    int rank;

    /** A collective's {@link CollectiveOp#description}, or a {@link Direction}. */
    Object call = "";

    int peer;
    int tag;
    long sequence;
    long bytes;
    long startNs;
    @Nullable Class<?> failure;

    OperationRecord toRecord() {
      boolean isCollective = !(call instanceof Direction);
      boolean isSend = call == Direction.SEND;
      String text =
          isCollective ? abbreviate(call.toString()) : Transfer.describe(isSend, peer, tag);
      String method = isCollective ? text.split("[( ]", 2)[0] : isSend ? "send" : "recv";
      String thrown = failure == null ? null : failure.getSimpleName();
      return new OperationRecord(
          groupName, rank, isCollective, method, text, sequence, bytes, startNs, thrown);
    }
  }

  private final Entry[] entries = new Entry[MAX_OPERATIONS];
  private final Queue<Event> events = new ArrayDeque<>();
  private long operationCount;

  public FlightRecorder() {
    Arrays.setAll(entries, _ -> new Entry());
  }

  /** Shortens a text that a program has supplied, so that messages stay within their limits. */
  public static String abbreviate(String text) {
    return text.length() > MAX_TEXT_CHARS ? text.substring(0, MAX_TEXT_CHARS) + "..." : text;
  }

  @SuppressWarnings("ReferenceEquality")
  void recordOperation(String groupName, int rank, Operation<?> operation) {
    Entry entry = entryAt(operationCount++);
    Object call;
    if (operation instanceof Transfer transfer) {
      call = transfer.isSend() ? Direction.SEND : Direction.RECV;
      entry.peer = transfer.peer();
      entry.tag = transfer.tag();
      entry.sequence = -1;
      entry.bytes = transfer.movedBytes();
    } else {
      CollectiveOp collective = (CollectiveOp) operation;
      call = collective.description();
      entry.sequence = collective.sequence();
      entry.bytes = collective.signature().byteSize();
    }
    // Loops repeat their calls, and storing a reference runs the GC's write barrier.
    if (entry.groupName != groupName || entry.call != call) {
      entry.groupName = groupName;
      entry.call = call;
    }
    RuntimeException failure = operation.failure();
    entry.failure = failure == null ? null : failure.getClass();
    entry.rank = rank;
    entry.startNs = operation.startNs();
  }

  void recordEvent(String groupName, String text, long nowNs) {
    if (events.size() == MAX_EVENTS) {
      events.remove();
    }
    events.add(new Event(groupName, abbreviate(text), nowNs));
  }

  /** Returns the operation that ended last, if any has. */
  @Nullable OperationRecord last() {
    return operationCount == 0 ? null : entryAt(operationCount - 1).toRecord();
  }

  private Entry entryAt(long index) {
    return entries[(int) index & (MAX_OPERATIONS - 1)];
  }

  /** Describes the recorded operations, with the latest last. */
  public List<String> describeOperations(long nowNs) {
    return LongStream.range(Math.max(0, operationCount - MAX_OPERATIONS), operationCount)
        .mapToObj(index -> entryAt(index).toRecord().describe(nowNs))
        .toList();
  }

  /** Describes the recorded protocol events, with the latest last. */
  public List<String> describeEvents(long nowNs) {
    return events.stream().map(event -> event.describe(nowNs)).toList();
  }
}
