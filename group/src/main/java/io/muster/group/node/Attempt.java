package io.muster.group.node;

import io.muster.collectives.AlgorithmRunner;
import io.muster.core.Outcome;
import io.muster.core.memory.Device;
import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.Span;
import io.muster.core.memory.Workspace;
import io.muster.elastic.Membership;
import io.muster.transport.Frame;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** One run of one collective over one membership, on the data path. It is reused for the next. */
final class Attempt implements AutoCloseable {
  private final Workspace workspace = new Workspace(Frame.MAX_PAYLOAD_BYTES);

  /** That of the last finished collective, for ranks that may turn out to lack its result. */
  private final Span retainedResult = Span.allocate(Frame.MAX_PAYLOAD_BYTES).resize(0);

  private final GroupLanes lanes;
  private final int self;
  private Membership membership;
  private Outcome outcome;

  private AlgorithmRunner collectives;
  private boolean started;
  private final Map<Device, DeviceWorkspace> deviceWorkspaces = new HashMap<>();

  /** The one in use, if the collective is on a device. */
  private @Nullable DeviceWorkspace onDevice;

  Attempt(GroupLanes lanes, Membership membership, int self) {
    this.lanes = lanes;
    this.self = self;
    setUp(membership);
  }

  /** Moves on to a later membership. */
  void install(Membership next) {
    collectives.close();
    setUp(next);
  }

  private void setUp(Membership next) {
    membership = next;
    outcome = new Outcome(next.epoch(), next.ranks());
    int index = outcome.contributors().indexOf(self);
    collectives =
        new AlgorithmRunner(
            lanes.of(next), index, next.round(), outcome.contributors(), next.hosts());
  }

  Membership membership() {
    return membership;
  }

  Outcome outcome() {
    return outcome;
  }

  void start(CollectiveOp collective, long sequence, long fingerprint) {
    started = true;

    collectives.advanceTo(sequence, fingerprint);
    Device device = collective.device();
    if (device == null) {
      collective.begin(collectives, workspace);
    } else {
      onDevice = deviceWorkspaces.computeIfAbsent(device, Device::newWorkspace);
      collective.begin(collectives, onDevice, membership.size());
    }
  }

  boolean isStarted() {
    return started;
  }

  boolean isRootless() {
    return collectives.isRootless();
  }

  int doWork() {
    return collectives.doWork(workspace);
  }

  boolean isDone() {
    return collectives.isDone();
  }

  boolean isSinglePhase() {
    return collectives.isSinglePhase();
  }

  boolean sawMismatch() {
    return started && collectives.sawMismatch();
  }

  /** Returns nobody if it has not had to wait for a peer's frame yet. */
  List<Integer> awaitedRanks() {
    int rank = outcome.contributors().get(collectives.awaitedPeer());
    return rank == self ? List.of() : List.of(rank);
  }

  /**
   * Completes the output of a collective that another rank has finished, from its retained result.
   */
  void adopt(byte[] theirs) {
    retainedResult.resize(theirs.length).copyFrom(MemorySegment.ofArray(theirs), 0);
    collectives.adoptResult(workspace, retainedResult);
  }

  /** Keeps the retained result of a collective that is done. */
  void keep() {
    collectives.retainResult(retainedResult);
  }

  byte[] retainedResult() {
    return retainedResult.toByteArray();
  }

  /** Restores the input, and ends the attempt. That can fail only on a device. */
  void undo() {
    try {
      if (onDevice != null) {
        collectives.haltOnDevice();
        onDevice.undo();
      } else {
        workspace.undo();
      }
    } finally {
      end();
    }
  }

  void end() {
    if (onDevice != null) {
      onDevice.end();
      onDevice = null;
    } else {
      workspace.end();
    }
    started = false;
  }

  @Override
  public void close() {
    collectives.close();
    workspace.close();
    deviceWorkspaces.values().forEach(DeviceWorkspace::close);
  }
}
