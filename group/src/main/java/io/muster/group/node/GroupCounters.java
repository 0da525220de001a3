package io.muster.group.node;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Operation;
import io.muster.p2p.Transfer;
import io.muster.transport.TrafficCounters;
import java.util.function.Consumer;

/** Counts one group's operations on this rank, and enters them in the {@link FlightRecorder}. */
public final class GroupCounters implements Operation.Recorder {
  final TrafficCounters traffic = new TrafficCounters();
  long reruns;
  long viewChanges;

  private final NodeContext context;
  final String group;
  final int rank;
  private long collectives;
  private long sends;
  private long receives;
  private long failures;

  GroupCounters(NodeContext context, String group, int rank) {
    this.context = context;
    this.group = group;
    this.rank = rank;
  }

  void onStart(Operation<?> operation) {
    operation.start(this);
    Consumer<FlightRecorder.Entry> onEnd = context.observer().onStart();
    // Otherwise it gets its time once it has sent, from a reading that is needed anyway.
    if (onEnd != null) {
      operation.stamp(context.clock().getAsLong());
      operation.whenDone(() -> onEnd.accept(requireNonNull(context.flightRecorder().last())));
    }
  }

  @Override
  public void onEnded(Operation<?> operation) {
    if (!operation.isStamped()) {
      operation.stamp(context.clock().getAsLong());
    }
    RuntimeException failure = operation.failure();
    int success = failure == null ? 1 : 0;
    failures += 1 - success;
    FlightRecorder.Entry entry = context.flightRecorder().next();

    entry.startNs = operation.startNs();
    entry.failure = failure == null ? null : failure.getClass();
    if (operation instanceof CollectiveOp collective) {
      collectives += success;
      entry.identify(this, collective.subject());
      entry.sequence = collective.sequence;
      entry.bytes = collective.signature.byteSize();
    } else if (operation instanceof Transfer transfer) {
      sends += transfer.isSend() ? success : 0;
      receives += transfer.isSend() ? 0 : success;
      entry.identify(this, transfer);
      entry.sequence = -1;
      entry.bytes = transfer.movedBytes();
    }
  }

  public long collectives() {
    return collectives;
  }

  public long sends() {
    return sends;
  }

  public long receives() {
    return receives;
  }

  public long failures() {
    return failures;
  }

  public long reruns() {
    return reruns;
  }

  public long viewChanges() {
    return viewChanges;
  }

  public long sentBytes() {
    return traffic.sentBytes();
  }

  public long receivedBytes() {
    return traffic.receivedBytes();
  }
}
