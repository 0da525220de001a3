package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.CONTRIBUTION;

import io.muster.core.memory.BufferPool;
import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;

/**
 * The all-reduce with the least delay. Each rank sends its input to all the others, in one frame,
 * and reduces the frames that it gets. The reduced tensor is the retained result.
 *
 * <p>It takes one step, in which a rank sends {@code (n - 1) S} bytes.
 */
final class OneShotAllReduce extends Algorithm implements SinglePhase {
  private final BufferPool buffers;
  private final Span result;
  private int sentFrames;
  private boolean done;

  OneShotAllReduce(ChunkChannel channel, Plan plan, BufferPool buffers, Span result) {
    super(channel, plan);
    this.buffers = buffers;
    this.result = result;
  }

  Algorithm begin() {
    assert plan.byteSize() <= Frame.MAX_PAYLOAD_BYTES : "the tensor exceeds one frame";
    buffers.fit(result, (int) plan.byteSize());
    sentFrames = 0;
    done = false;
    return this;
  }

  @Override
  int doWork(Workspace workspace) {
    int length = result.length();
    int work = 0;
    for (; sentFrames < channel.size() - 1; sentFrames++, work++) {
      if (!channel.sendBytes(workspace, channel.around(sentFrames + 1), CONTRIBUTION, 0, length)) {
        return work;
      }
    }
    if (channel.peekContributions(length, 0) < 0) {
      return work;
    }
    workspace.reduce(0, 0, length, channel.contributions(), channel.self(), result, false);
    channel.releaseContributions(length);
    done = true;
    return work + 1;
  }

  @Override
  public void writeOutput(Workspace workspace) {
    workspace.writeOutput(0, result);
  }

  @Override
  boolean isDone() {
    return done;
  }
}
