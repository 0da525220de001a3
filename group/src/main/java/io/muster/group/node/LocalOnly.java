package io.muster.group.node;

import io.muster.core.Outcome;
import io.muster.core.View;
import io.muster.core.memory.Span;
import io.muster.transport.Frame;

/** The collectives of a joiner that has not joined: it is a group of one. */
final class LocalOnly {
  private LocalOnly() {}

  static void run(Collective collective, View view) {
    if (collective.input != collective.output) {
      Span piece = Span.allocate(Frame.MAX_PAYLOAD_BYTES);
      long bytes = collective.input.byteSize();
      for (long at = 0; at < bytes; at += piece.length()) {
        collective.input.read(
            at, piece.resize((int) Math.min(Frame.MAX_PAYLOAD_BYTES, bytes - at)));
        collective.output.write(at, piece);
      }
    }
    collective.forgetTensors();
    collective.succeed(new Outcome(view.epoch(), view.active()));
  }
}
