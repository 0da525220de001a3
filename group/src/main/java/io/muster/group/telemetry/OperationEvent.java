package io.muster.group.telemetry;

import io.muster.group.diagnostics.OperationRecord;
import java.util.function.Consumer;
import jdk.jfr.Category;
import jdk.jfr.DataAmount;
import jdk.jfr.Description;
import jdk.jfr.Event;
import jdk.jfr.Label;
import jdk.jfr.Name;
import jdk.jfr.StackTrace;
import org.jspecify.annotations.Nullable;

/** A collective, a send or a receive, from its call to its end. */
@Name("io.muster.Operation")
@Label("Operation")
@Category("Muster")
@StackTrace(false)
final class OperationEvent extends Event {
  @Label("Method")
  String method = "";

  @Label("Call")
  String call = "";

  @Label("Subgroup")
  @Description("Empty for the root group")
  String subgroup = "";

  @Label("Rank")
  int rank;

  @Label("Sequence")
  @Description("A collective's number in its group, the same on every rank; else -1")
  long sequence;

  @Label("Size")
  @DataAmount
  long bytes;

  @Label("Failure")
  @Nullable String failure;

  /** Returns what ends a new event, or null if no recording wants one. */
  static @Nullable Consumer<OperationRecord> start() {
    OperationEvent event = new OperationEvent();
    if (!event.isEnabled()) {
      return null;
    }
    event.begin();
    return event::finish;
  }

  private void finish(OperationRecord operation) {
    end();
    if (shouldCommit()) {
      method = operation.method();
      call = operation.call();
      subgroup = operation.group();
      rank = operation.rank();
      sequence = operation.sequence();
      bytes = operation.bytes();
      failure = operation.failure();
      commit();
    }
  }
}
