package io.muster.group.collective;

import io.muster.collectives.AlgorithmRunner;
import io.muster.core.MusterException;
import io.muster.core.Outcome;
import io.muster.core.View;
import io.muster.core.memory.BufferPool;
import io.muster.core.memory.Device;
import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.SharedHeap;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Lane;
import java.util.List;

/**
 * Runs the collectives of a joiner that has not joined yet, as a group of one. They end before the
 * call returns, async or not.
 */
public final class LocalCollectives {
  private LocalCollectives() {}

  /** Runs a call to its end, in a view in which only this rank is active. */
  public static void run(CollectiveOp op, View view) {
    op.recordQueuedWork();
    try (BufferPool buffers = new BufferPool();
        AlgorithmRunner algorithms =
            new AlgorithmRunner(List.of(Lane.unused()), 0, 0, view.active(), List.of(0L), buffers);
        Workspace workspace =
            new Workspace(buffers, SharedHeap.NONE, AlgorithmRunner.SCRATCH_BYTES)) {
      op.awaitQueuedWork();
      runPart(op, view, algorithms, workspace);
      if (op.hasNextPart()) {
        op.prepareNextPart();
        runPart(op, view, algorithms, workspace);
      }
    } catch (IllegalStateException | MusterException e) {
      op.fail(e); // The tensor was closed, or its device has failed.
      return;
    }
    op.succeed(new Outcome(view.epoch(), view.active()));
  }

  private static void runPart(
      CollectiveOp op, View view, AlgorithmRunner algorithms, Workspace workspace) {
    op.onAttempt(view.active());
    if (op.isResultOfOne()) {
      return;
    }
    Device device = op.deviceOfPart();
    try (DeviceWorkspace deviceWorkspace = device == null ? null : device.newWorkspace()) {
      if (deviceWorkspace == null) {
        op.begin(algorithms, workspace);
      } else {
        op.begin(algorithms, deviceWorkspace, 1);
      }
      while (!algorithms.isDone()) {
        algorithms.doWork(workspace);
      }
      workspace.end();
    }
  }
}
