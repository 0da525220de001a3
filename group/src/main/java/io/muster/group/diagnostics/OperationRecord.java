package io.muster.group.diagnostics;

import io.muster.core.internal.Durations;
import org.jspecify.annotations.Nullable;

/**
 * An operation that has ended.
 *
 * @param group the name of the subgroup, which is empty for the root group
 * @param rank this rank's number in that group
 * @param call the method with its arguments
 * @param sequence a collective's number, which is the same on every rank; else -1
 * @param failure the name of the exception that it threw, if it did
 */
public record OperationRecord(
    String group,
    int rank,
    boolean isCollective,
    String method,
    String call,
    long sequence,
    long bytes,
    long startNs,
    @Nullable String failure) {
  /** Returns how an operation is named in messages, such as "barrier() #7 in subgroup [0, 2]". */
  static String nameOf(String call, long sequence, String group) {
    return call + (sequence < 0 ? "" : " #" + sequence) + (group.isEmpty() ? "" : " in " + group);
  }

  String describe(long nowNs) {
    String begun = ", begun " + Durations.approximate(nowNs - startNs) + " ago";
    return nameOf(call, sequence, group)
        + begun
        + (failure == null ? "" : ", which threw " + failure);
  }
}
