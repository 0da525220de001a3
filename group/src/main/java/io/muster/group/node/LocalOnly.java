package io.muster.group.node;

import io.muster.collectives.Collectives;
import io.muster.collectives.Peers;
import io.muster.core.MusterException;
import io.muster.core.Outcome;
import io.muster.core.View;
import io.muster.core.memory.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import java.util.List;

/** The collectives of a joiner that has not joined: it is a group of one. */
final class LocalOnly {
  private LocalOnly() {}

  static void run(Collective collective, View view) {
    collective.mark();
    try (Collectives collectives =
            new Collectives(new Peers(List.of(Lane.unused()), 0, 0), view.active(), List.of(0L));
        Workspace workspace = Workspace.create(Frame.MAX_PAYLOAD_BYTES)) {
      takeTurn(collective, collectives, workspace);
      if (collective.sequel != null) {
        collective.sequel.prepare(collective);
        takeTurn(collective, collectives, workspace);
      }
    } catch (MusterException deviceFailure) {
      collective.fail(deviceFailure);
      return;
    }
    collective.succeed(new Outcome(view.epoch(), view.active()));
  }

  private static void takeTurn(
      Collective collective, Collectives collectives, Workspace workspace) {
    // Else it is its own result, and there is no stream to wait for.
    if (collective.input != collective.output || collective.isOnDevice()) {
      collective.begin(collectives, workspace);
      while (!collectives.isDone()) {
        collectives.doWork(workspace);
      }
      workspace.end();
    }
  }
}
