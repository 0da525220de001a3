package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.CONTRIBUTION;
import static io.muster.collectives.CollectiveFrameType.RESULT;

import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;

/**
 * A scan along the chain of ranks. For each chunk, a rank is sent the partial result of all the
 * ranks before it, adds its own input, and passes that on.
 *
 * <p>A rank sends {@code S} bytes, or more for the narrow floats, whose partial results are {@code
 * FLOAT32}. The first chunk takes {@code n - 1} steps.
 *
 * <p>Invariant: each chunk is acknowledged with an empty frame, and a rank sends at most a window
 * of chunks beyond those. So nobody floods a rank that is late.
 */
final class ChainScan extends Algorithm {
  private final Chunks chunks = new Chunks();

  /** How many times longer than a chunk its partial result is. */
  private int width;

  private long scanned;
  private long acknowledgementsSent;
  private long acknowledgementsTaken;

  ChainScan(ChunkChannel channel, Plan plan) {
    super(channel, plan);
  }

  Algorithm begin(int partialWidth) {
    width = partialWidth;
    chunks.cut(
        plan.byteSize(),
        1,
        ReduceScatterAllGather.MIN_CHUNK_BYTES,
        Frame.MAX_PAYLOAD_BYTES / width,
        plan.granuleBytes());
    scanned = 0;
    acknowledgementsSent = isFirst() ? chunks.count() : 0;
    acknowledgementsTaken = isLast() ? chunks.count() : 0;
    return this;
  }

  private boolean isFirst() {
    return channel.self() == 0;
  }

  private boolean isLast() {
    return channel.self() == channel.size() - 1;
  }

  @Override
  int doWork(Workspace workspace) {
    int self = channel.self();
    int work = 0;
    for (; acknowledgementsTaken < scanned && channel.takeSignal(self + 1, CONTRIBUTION); work++) {
      acknowledgementsTaken++;
    }
    long limit = Math.min(chunks.count(), acknowledgementsTaken + ChunkChannel.MAX_WINDOW);
    for (int i = 0; i < ChunkChannel.BURST && scanned < limit && scan(workspace); i++, work++) {
      scanned++;
    }
    for (; acknowledgementsSent < scanned && channel.signal(self - 1, CONTRIBUTION); work++) {
      acknowledgementsSent++;
    }
    return work;
  }

  /**
   * Scans the next chunk straight from one link into the other, or returns false if it must wait.
   */
  private boolean scan(Workspace workspace) {
    int self = channel.self();
    int length = chunks.length(scanned);
    Frame before = isFirst() ? null : channel.peek(self - 1, RESULT, length * width);
    if (before == null && !isFirst()) {
      return false;
    }
    Frame after = isLast() ? null : channel.claim(self + 1, RESULT, length * width);
    if (after == null && !isLast()) {
      return false;
    }
    workspace.scan(chunks.offset(scanned), length, before, after, self);
    if (after != null) {
      channel.commit(self + 1);
    }
    if (before != null) {
      channel.release(self - 1);
    }
    return true;
  }

  @Override
  boolean isDone() {
    return scanned == chunks.count()
        && acknowledgementsSent == scanned
        && acknowledgementsTaken == scanned;
  }
}
