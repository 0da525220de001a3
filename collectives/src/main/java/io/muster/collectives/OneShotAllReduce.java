package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;

/**
 * The all-reduce with the least delay: each of a few ranks sends its input to all the others, in
 * one frame. The result is the retained result.
 */
final class OneShotAllReduce extends SinglePhase {
  private static final int MAX_BYTES = 8 * 1024;

  private final ChunkChannel channel;
  private final Span[] operands;
  private int sentFrames;
  private boolean done;

  OneShotAllReduce(Peers peers, Plan plan, ChunkChannel channel, Span retainedResult) {
    super(peers, plan, retainedResult);
    this.channel = channel;
    operands = new Span[peers.size()];
  }

  boolean suits() {
    return plan.kind() == Signature.Kind.ALL_REDUCE
        && plan.byteSize() <= MAX_BYTES
        && peers.size() <= CommitBarrier.RADIX;
  }

  @Override
  void begin() {
    retainedResult.resize((int) plan.byteSize());
    sentFrames = 0;
    done = false;
  }

  @Override
  int doWork(Workspace workspace) {
    int length = retainedResult.length();
    int work = 0;
    for (; sentFrames < operands.length - 1; sentFrames++, work++) {
      if (!peers.send(
          workspace, peers.around(sentFrames + 1), CollectiveFrameType.CONTRIBUTION, 0, length)) {
        return work;
      }
    }
    if (channel.collect(operands, length, 0) < 0) {
      return work;
    }
    workspace.reduce(0, 0, length, operands, peers.self(), retainedResult, false);
    channel.releaseAll(length);
    done = true;
    return work + 1;
  }

  @Override
  void writeOutput(Workspace workspace) {
    workspace.writeOutput(0, retainedResult);
  }

  @Override
  boolean isDone() {
    return done;
  }
}
