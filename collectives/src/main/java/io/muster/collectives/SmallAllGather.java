package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import java.util.Arrays;

/**
 * Any small collective in the fewest hops: every rank gets every input, the <em>pool</em>, and
 * works out its own output from that. The pool is the retained result.
 *
 * <p>It spreads as the {@link CommitBarrier} does. Up to eight ranks tell each other directly. At
 * stride {@code s} a rank has the inputs of the {@code s} ranks up to itself, and passes them on.
 */
final class SmallAllGather extends SinglePhase {
  private static final int BYTES_PER_RANK = 2048;
  private static final int MIN_LIMIT_BYTES = 8192;

  private final int limitBytes;

  private final Span window = new Span();
  private final Span[] inputs;
  private final Span[] operands;

  /** Where each peer's input starts in the pool, and then where the last one ends. */
  private final int[] starts;

  private boolean ownInputCopied;
  private int stride;
  private int sentFrames;
  private int receivedFrames;

  SmallAllGather(Peers peers, Plan plan, Span retainedResult) {
    super(peers, plan, retainedResult);
    limitBytes =
        Math.clamp((long) peers.size() * BYTES_PER_RANK, MIN_LIMIT_BYTES, Frame.MAX_PAYLOAD_BYTES);

    starts = new int[peers.size() + 1];
    inputs = new Span[peers.size()];
    operands = new Span[peers.size()];
    Arrays.setAll(inputs, _ -> new Span());
  }

  /** Lays out the plan's pool, or returns false if it would be too large. */
  boolean suits() {
    if (plan.kind() == Signature.Kind.UNEVEN_ALL_TO_ALL) {
      return false;
    }
    for (int peer = 0; peer < peers.size(); peer++) {
      long end = starts[peer] + plan.inputBytes(peer);
      if (end > limitBytes) {
        return false;
      }
      starts[peer + 1] = (int) end;
    }
    return true;
  }

  @Override
  void begin() {
    retainedResult.resize(starts[peers.size()]);
    ownInputCopied = false;
    stride = 1;
    sentFrames = 0;
    receivedFrames = 0;
  }

  @Override
  int doWork(Workspace workspace) {
    int self = peers.self();
    if (!ownInputCopied) {
      workspace.readInput(0, at(starts[self], starts[self + 1] - starts[self]));
      ownInputCopied = true;
    }
    int partners = Math.min(CommitBarrier.RADIX - 1, (peers.size() - 1) / stride);
    int before = sentFrames + receivedFrames;
    while (sentFrames < partners && send((sentFrames + 1) * stride)) {
      sentFrames++;
    }
    while (receivedFrames < partners && receive((receivedFrames + 1) * stride)) {
      receivedFrames++;
    }
    int work = sentFrames + receivedFrames - before;
    if (sentFrames == partners && receivedFrames == partners) {
      if (stride * CommitBarrier.RADIX >= peers.size()) {
        writeOutput(workspace);
      }
      stride *= CommitBarrier.RADIX;
      sentFrames = 0;
      receivedFrames = 0;
    }
    return work;
  }

  private Span at(int offset, int length) {
    return window.point(retainedResult.segment(), offset, length);
  }

  private boolean send(int distance) {
    int peer = peers.around(distance);
    Frame frame =
        peers.claim(peer, CollectiveFrameType.CONTRIBUTION, bytesFrom(peers.self(), distance));
    if (frame == null) {
      return false;
    }
    move(peers.self(), frame, true);
    peers.commit(peer);
    return true;
  }

  private boolean receive(int distance) {
    int peer = peers.around(-distance);
    Frame frame = peers.peek(peer, CollectiveFrameType.CONTRIBUTION, bytesFrom(peer, distance));
    if (frame == null) {
      return false;
    }
    move(peer, frame, false);
    peers.release(peer);
    return true;
  }

  /** Returns how much a sender has that the rank {@code distance} places on gets from no other. */
  private int bytesFrom(int sender, int distance) {
    int first = sender + 1 - Math.min(stride, peers.size() - distance);
    return starts[sender + 1]
        - (first >= 0 ? starts[first] : starts[first + peers.size()] - retainedResult.length());
  }

  /** Copies between a frame and the part of the pool, a ring, that ends with the sender's input. */
  private void move(int sender, Frame frame, boolean toFrame) {
    int end = starts[sender + 1];
    int wrapped = Math.max(0, frame.length() - end);
    if (wrapped > 0) {
      move(at(retainedResult.length() - wrapped, wrapped), frame, 0, toFrame);
    }
    move(at(end - frame.length() + wrapped, frame.length() - wrapped), frame, wrapped, toFrame);
  }

  private static void move(Span part, Frame frame, int offset, boolean toFrame) {
    if (toFrame) {
      part.copyTo(frame.segment(), frame.offset() + offset);
    } else {
      part.copyFrom(frame.segment(), frame.offset() + offset);
    }
  }

  @Override
  void writeOutput(Workspace workspace) {
    int self = peers.self();
    int offset = (int) plan.inputOffset(self);
    if (plan.kind().reduces()) {
      reduce(workspace, offset, (int) plan.bytes(self, self));
      return;
    }
    plan.clearEmptySlots(workspace);
    for (int peer = 0; peer < peers.size(); peer++) {
      int length = (int) plan.bytes(peer, self);
      if (length > 0 && peer == self) {
        workspace.copy(offset, plan.outputOffset(self), length);
      } else if (length > 0) {
        workspace.writeOutput(plan.outputOffset(peer), at(starts[peer] + offset, length));
      }
    }
  }

  private void reduce(Workspace workspace, int offset, int length) {
    if (length > 0) {
      for (int peer = 0; peer < peers.size(); peer++) {
        operands[peer] =
            inputs[peer].point(retainedResult.segment(), starts[peer] + offset, length);
      }
      workspace.reduce(offset, 0, length, operands, peers.self(), null, false);
    }
  }

  @Override
  boolean isDone() {
    return stride > 1 && stride >= peers.size();
  }
}
