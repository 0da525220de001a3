package io.muster.group.node;

import io.muster.core.internal.Durations;
import io.muster.p2p.Transfer;
import java.util.Arrays;
import java.util.List;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * The flight recorder: a rank's last operations that have ended, in all its groups. It is always
 * on, so recording builds no text and leaves no garbage.
 */
public final class FlightRecorder {
  private static final int CAPACITY = 32;

  /** The subject of a transfer, which is itself reused. */
  private enum Direction {
    SEND,
    RECV
  }

  /** One operation. It is reused, so read it at once. */
  public static final class Entry {
    private String group = "";
    private int rank;
    private Object subject = "";
    private int peer;
    private int tag;
    long sequence;
    long bytes;
    long startNs;
    @Nullable Class<?> failure;

    /** Storing a reference costs a collector barrier, and loops repeat their calls. */
    @SuppressWarnings("ReferenceEquality")
    void identify(GroupCounters counters, Object subject) {
      if (group != counters.group || this.subject != subject) {
        group = counters.group;
        this.subject = subject;
      }
      rank = counters.rank;
    }

    void identify(GroupCounters counters, Transfer transfer) {
      identify(counters, transfer.isSend() ? Direction.SEND : Direction.RECV);
      peer = transfer.peer();
      tag = transfer.tag();
    }

    /** Returns the name of the subgroup, or nothing for the root group. */
    public String group() {
      return group;
    }

    /** Returns this rank's number in that group. */
    public int rank() {
      return rank;
    }

    public boolean isCollective() {
      return !(subject instanceof Direction);
    }

    /** Returns the method that was called. */
    public String method() {
      return isCollective()
          ? call().split("[( ]", 2)[0]
          : subject == Direction.SEND ? "send" : "recv";
    }

    /** Returns the call, with its arguments. */
    public String call() {
      return isCollective()
          ? abbreviate(subject.toString())
          : Transfer.describe(subject == Direction.SEND, peer, tag);
    }

    /** Returns a collective's number in its group, which is the same on every rank; else -1. */
    public long sequence() {
      return sequence;
    }

    public long bytes() {
      return bytes;
    }

    public long startNs() {
      return startNs;
    }

    /** Returns the name of the exception that it threw, if it did. */
    public @Nullable String failure() {
      return failure == null ? null : failure.getSimpleName();
    }

    String describe(long nowNs) {
      return words(call(), sequence, group)
          + ", begun "
          + Durations.approximate(nowNs - startNs)
          + " ago"
          + (failure == null ? "" : ", which threw " + failure());
    }
  }

  private final Entry[] entries = new Entry[CAPACITY];
  private long count;

  FlightRecorder() {
    Arrays.setAll(entries, _ -> new Entry());
  }

  static String abbreviate(String text) {
    return text.length() > 200 ? text.substring(0, 200) + "..." : text;
  }

  /** Returns how an operation is named in messages. */
  static String words(String call, long sequence, String group) {
    return call + (sequence < 0 ? "" : " #" + sequence) + (group.isEmpty() ? "" : " in " + group);
  }

  /** Returns the oldest entry, to be overwritten. */
  Entry next() {
    return at(count++);
  }

  @Nullable Entry last() {
    return count == 0 ? null : at(count - 1);
  }

  private Entry at(long index) {
    return entries[(int) index & (CAPACITY - 1)];
  }

  /** Returns all that is recorded, with the latest last. */
  List<String> describe(long nowNs) {
    return LongStream.range(Math.max(0, count - CAPACITY), count)
        .mapToObj(index -> at(index).describe(nowNs))
        .toList();
  }
}
