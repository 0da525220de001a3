package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.CONTRIBUTION;

import io.muster.core.memory.BufferPool;
import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import java.util.Arrays;

/**
 * Any small collective, in the fewest steps: every rank gets every rank's input, and works out its
 * own output from those. The gathered inputs, in the order of the peers, are the retained result.
 *
 * <p>The inputs spread by the {@link Dissemination} schedule, in {@code ceil(log8 n)} steps. In
 * each step a rank passes on the inputs that it has and that the receiver gets from no other rank.
 * So a rank receives each other input exactly once. If the inputs are equally long, it sends {@code
 * n - 1} times its own.
 */
final class SmallAllGather extends Dissemination implements SinglePhase {
  private final BufferPool buffers;
  private final Span gathered;

  /** Points at the part of {@link #gathered} that is being copied. */
  private final Span part = new Span();

  /** For each peer, points at the part of its input that this rank reduces. */
  private final Span[] operands;

  /** Where each peer's input starts in {@link #gathered}, and then where the last one ends. */
  private final int[] starts;

  private boolean ownInputCopied;
  private boolean outputWritten;

  SmallAllGather(ChunkChannel channel, Plan plan, BufferPool buffers, Span gathered) {
    super(channel, plan);
    this.buffers = buffers;
    this.gathered = gathered;
    starts = new int[channel.size() + 1];
    operands = new Span[channel.size()];
    Arrays.setAll(operands, _ -> new Span());
  }

  Algorithm begin() {
    for (int peer = 0; peer < channel.size(); peer++) {
      starts[peer + 1] = starts[peer] + (int) plan.inputBytes(peer);
    }
    assert starts[channel.size()] <= Frame.MAX_PAYLOAD_BYTES : "the inputs exceed one frame";
    buffers.fit(gathered, starts[channel.size()]);
    ownInputCopied = false;
    outputWritten = false;
    restart();
    return this;
  }

  @Override
  int doWork(Workspace workspace) {
    int self = channel.self();
    if (!ownInputCopied) {
      workspace.readInput(0, at(starts[self], starts[self + 1] - starts[self]));
      ownInputCopied = true;
    }
    int work = super.doWork(workspace);
    if (super.isDone()) {
      writeOutput(workspace);
      outputWritten = true;
    }
    return work;
  }

  private Span at(int offset, int length) {
    return part.point(gathered.segment(), offset, length);
  }

  @Override
  boolean send(int distance, int stride) {
    int peer = channel.around(distance);
    Frame frame = channel.claim(peer, CONTRIBUTION, bytesFrom(channel.self(), distance, stride));
    if (frame != null) {
      copy(channel.self(), frame, true);
      channel.commit(peer);
    }
    return frame != null;
  }

  @Override
  boolean receive(int distance, int stride) {
    int peer = channel.around(-distance);
    Frame frame = channel.peek(peer, CONTRIBUTION, bytesFrom(peer, distance, stride));
    if (frame != null) {
      copy(peer, frame, false);
      channel.release(peer);
    }
    return frame != null;
  }

  /** Returns how much a sender has that the rank {@code distance} places on gets from no other. */
  private int bytesFrom(int sender, int distance, int stride) {
    int first = sender + 1 - Math.min(stride, channel.size() - distance);
    return starts[sender + 1]
        - (first >= 0 ? starts[first] : starts[first + channel.size()] - gathered.length());
  }

  /**
   * Copies between a frame and the inputs that end with the sender's. Those may wrap around from
   * the last peer's to the first's.
   */
  private void copy(int sender, Frame frame, boolean toFrame) {
    int end = starts[sender + 1];
    int wrapped = Math.max(0, frame.length() - end);
    if (wrapped > 0) {
      copy(at(gathered.length() - wrapped, wrapped), frame, 0, toFrame);
    }
    copy(at(end - frame.length() + wrapped, frame.length() - wrapped), frame, wrapped, toFrame);
  }

  private static void copy(Span inputs, Frame frame, int offset, boolean toFrame) {
    if (toFrame) {
      inputs.copyTo(frame.segment(), frame.offset() + offset);
    } else {
      inputs.copyFrom(frame.segment(), frame.offset() + offset);
    }
  }

  @Override
  public void writeOutput(Workspace workspace) {
    int self = channel.self();
    int offset = (int) plan.inputOffset(self);
    if (plan.kind().reduces()) {
      reduce(workspace, offset, (int) plan.bytes(self, self));
      return;
    }
    plan.clearEmptySlots(workspace);
    for (int peer = 0; peer < channel.size(); peer++) {
      int length = (int) plan.bytes(peer, self);
      if (length > 0 && peer == self) {
        workspace.copy(offset, plan.outputOffset(self), length);
      } else if (length > 0) {
        workspace.writeOutput(plan.outputOffset(peer), at(starts[peer] + offset, length));
      }
    }
  }

  private void reduce(Workspace workspace, int offset, int length) {
    for (int peer = 0; peer < channel.size(); peer++) {
      operands[peer].point(gathered.segment(), starts[peer] + offset, length);
    }
    workspace.reduce(offset, 0, length, operands, channel.self(), null, false);
  }

  @Override
  boolean isDone() {
    return outputWritten;
  }
}
