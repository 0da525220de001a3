package io.muster.group.node;

import io.muster.collectives.AlgorithmRunner;
import io.muster.core.MusterException;
import io.muster.core.Outcome;
import io.muster.core.View;
import io.muster.core.memory.Device;
import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import java.util.List;

/**
 * The collectives of a joiner that has not joined: it is a group of one. They end before the call
 * returns, async or not.
 */
final class LocalCollectives {
  private LocalCollectives() {}

  static void run(CollectiveOp collective, View view) {
    collective.mark();
    try (AlgorithmRunner collectives =
            new AlgorithmRunner(List.of(Lane.unused()), 0, 0, view.active(), List.of(0L));
        Workspace workspace = new Workspace(Frame.MAX_PAYLOAD_BYTES)) {
      collective.awaitMark();
      takeTurn(collective, collectives, workspace);
      if (collective.secondPhase != null) {
        collective.secondPhase.prepare(collective);
        takeTurn(collective, collectives, workspace);
      }
    } catch (IllegalStateException | MusterException e) {
      collective.fail(e); // The tensor was closed, or its device has failed.
      return;
    }
    collective.succeed(new Outcome(view.epoch(), view.active()));
  }

  private static void takeTurn(
      CollectiveOp collective, AlgorithmRunner collectives, Workspace workspace) {
    if (collective.input == collective.output) {
      return; // It is its own result.
    }
    Device device = collective.device();
    try (DeviceWorkspace onDevice = device == null ? null : device.newWorkspace()) {
      if (onDevice == null) {
        collective.begin(collectives, workspace);
      } else {
        collective.begin(collectives, onDevice, 1);
      }
      while (!collectives.isDone()) {
        collectives.doWork(workspace);
      }
      workspace.end();
    }
  }
}
