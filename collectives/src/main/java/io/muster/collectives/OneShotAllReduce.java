package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.memory.Workspace;
import io.muster.transport.FrameType;

/**
 * The all-reduce with the least delay: each of a few ranks sends its input to all the others, in
 * one frame. The result is the keepsake.
 */
final class OneShotAllReduce extends SinglePhase {
  private static final int MAX_BYTES = 8 * 1024;

  private final ChunkChannel courier;
  private final Span[] operands;
  private int told;
  private boolean done;

  OneShotAllReduce(Peers peers, Plan plan, ChunkChannel courier, Span keepsake) {
    super(peers, plan, keepsake);
    this.courier = courier;
    operands = new Span[peers.size()];
  }

  boolean suits() {
    return plan.kind() == Signature.Kind.ALL_REDUCE
        && plan.byteSize() <= MAX_BYTES
        && peers.size() <= CommitBarrier.RADIX;
  }

  @Override
  void begin() {
    keepsake.resize((int) plan.byteSize());
    told = 0;
    done = false;
  }

  @Override
  int doWork(Workspace workspace) {
    int length = keepsake.length();
    int work = 0;
    for (; told < operands.length - 1; told++, work++) {
      if (!peers.send(workspace, peers.around(told + 1), FrameType.CONTRIBUTION, 0, length)) {
        return work;
      }
    }
    if (courier.collect(operands, length, 0) < 0) {
      return work;
    }
    workspace.reduce(0, 0, length, operands, peers.self(), keepsake, false);
    courier.releaseAll(length);
    done = true;
    return work + 1;
  }

  @Override
  void writeOutput(Workspace workspace) {
    workspace.writeOutput(0, keepsake);
  }

  @Override
  boolean isDone() {
    return done;
  }
}
