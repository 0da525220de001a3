package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import java.util.Arrays;

/**
 * An all-reduce or a reduce in two hops, which moves the least data: a reduce-scatter, then an
 * all-gather or a gather.
 *
 * <p>A <em>block</em> is {@code n} chunks in a row, and rank {@code r} <em>owns</em> the r-th of
 * each. Ranks <em>contribute</em> a chunk to its owner, who <em>folds</em> it and <em>shares</em>
 * the result, which the others <em>collect</em>. The four stages run a few blocks apart, so a block
 * is still in cache when its result comes back. A tensor too small for {@code n} chunks has fewer
 * owners.
 *
 * <p>A rank contributes at most a window ahead of what it has shared, and lanes keep order. So
 * whoever contributes to block {@code b} has collected the results of two windows earlier, and
 * their owner, once it can fold {@code b}, may reuse their place on its shared buffer.
 */
final class ReduceScatterAllGather extends Reduction {
  static final int MIN_CHUNK_BYTES = 4096;

  /** A wider one pushes a block out of cache before its result comes back. */
  private static final int WINDOW = 4;

  /** For each owner, the next of its chunks to collect. */
  private final long[] nextToCollect;

  /** For each owner, how much of that chunk has been collected. */
  private final int[] collectedOfChunk;

  private long contributedStripes;
  private int contributedFrames;
  private long reducedStripes;
  private long sharedStripes;
  private int sharedFrames;
  private long unfinishedChunks;

  /** Whether this rank has an output. */
  private boolean collects;

  ReduceScatterAllGather(Peers peers, Plan plan, ChunkChannel channel) {
    super(peers, plan, channel);
    nextToCollect = new long[peers.size()];
    collectedOfChunk = new int[peers.size()];
  }

  @Override
  void begin() {
    cut(plan.byteSize(), peers.size(), MIN_CHUNK_BYTES, WINDOW);
    Arrays.setAll(nextToCollect, owner -> owner);
    Arrays.fill(collectedOfChunk, 0);
    if (chunks.count() >= peers.size()) {
      peers.prepareLinks();
    }
    contributedStripes = 0;
    contributedFrames = 0;
    reducedStripes = 0;
    sharedStripes = 0;
    sharedFrames = 0;
    collects = plan.flows(peers.self(), peers.self());
    unfinishedChunks =
        collects ? chunks.count() : Math.ceilDiv(chunks.count() - peers.self(), peers.size());
  }

  @Override
  int moveChunks(Workspace workspace) {
    int work = 0;
    for (int i = 0, moved = 1; i < BURST && moved > 0; i++) {
      moved = step(workspace);
      work += moved;
    }
    return work;
  }

  private int step(Workspace workspace) {
    int work = contributeStripe(workspace);
    return collects
        ? work + reduceStripe(workspace) + shareStripe(workspace) + collect(workspace)
        : work + reduceForRoot(workspace);
  }

  private long chunk(long stripe, int owner) {
    return stripe * peers.size() + owner;
  }

  private int contributeStripe(Workspace workspace) {
    if (chunk(contributedStripes, 0) >= chunks.count()
        || contributedStripes >= sharedStripes + window) {
      return 0;
    }
    int work = 0;
    int frames = (peers.size() - 1) * channel.contributionFrames(workspace, chunks.chunkBytes());
    for (; contributedFrames < frames; contributedFrames++, work++) {
      int owner = peerOfFrame(contributedFrames);
      long chunk = chunk(contributedStripes, owner);
      if (chunk < chunks.count()
          && !channel.contribute(
              workspace,
              owner,
              chunks.offset(chunk),
              chunks.length(chunk),
              indexOfFrame(contributedFrames))) {
        return work;
      }
    }
    contributedFrames = 0;
    contributedStripes++;
    return work + 1;
  }

  private int reduceStripe(Workspace workspace) {
    long chunk = chunk(reducedStripes, peers.self());
    long offset = chunks.offset(chunk);
    if (chunk >= chunks.count()
        || !reduce(
            workspace,
            offset,
            offset,
            chunks.length(chunk),
            NO_LIMIT,
            sharedBufferOffset(reducedStripes))) {
      return 0;
    }
    reducedStripes++;
    return 1;
  }

  /** Returns where on its owner's shared buffer the result of a block's chunk is put. */
  private long sharedBufferOffset(long stripe) {
    return stripe % (2L * maxWindow()) * chunks.chunkBytes();
  }

  /**
   * Folds straight into the link, because this rank's tensor must stay as it is. A reduce has no
   * long chunks.
   */
  private int reduceForRoot(Workspace workspace) {
    long chunk = chunk(reducedStripes, peers.self());
    Frame frame =
        chunk < chunks.count() && channel.collect(operands, chunks.length(chunk), 0) >= 0
            ? peers.claim(plan.root(), CollectiveFrameType.RESULT, chunks.length(chunk))
            : null;
    if (frame == null) {
      return 0;
    }
    workspace.reduceInto(frame, chunks.offset(chunk), operands, peers.self());
    peers.commit(plan.root());
    channel.releaseAll(chunks.length(chunk));
    reducedStripes++;
    sharedStripes++;
    unfinishedChunks--;
    return 1;
  }

  private int shareStripe(Workspace workspace) {
    if (sharedStripes == reducedStripes) {
      return 0;
    }
    long chunk = chunk(sharedStripes, peers.self());
    int work = 0;
    int frames = (peers.size() - 1) * channel.resultFrames(chunks.length(chunk));
    for (; plan.root() < 0 && sharedFrames < frames; sharedFrames++, work++) {
      if (!channel.share(
          workspace,
          peerOfFrame(sharedFrames),
          sharedBufferOffset(sharedStripes),
          chunks.offset(chunk),
          chunks.length(chunk),
          indexOfFrame(sharedFrames))) {
        return work;
      }
    }
    sharedFrames = 0;
    sharedStripes++;
    unfinishedChunks--;
    return work + 1;
  }

  private int collect(Workspace workspace) {
    int work = 0;
    for (int distance = 1; distance < peers.size(); distance++) {
      int owner = peers.around(-distance);
      work += nextToCollect[owner] < chunks.count() && collect(workspace, owner) ? 1 : 0;
    }
    return work;
  }

  /** Copies as much of an owner's next result as has come, and returns whether that was all. */
  private boolean collect(Workspace workspace, int owner) {
    long chunk = nextToCollect[owner];
    int length = chunks.length(chunk);
    while (collectedOfChunk[owner] < length) {
      Span result =
          channel.peek(owner, CollectiveFrameType.RESULT, length, collectedOfChunk[owner]);
      if (result == null) {
        return false;
      }
      workspace.writeOutput(chunks.offset(chunk) + collectedOfChunk[owner], result);
      collectedOfChunk[owner] += result.length();
      channel.release(owner, result.length());
    }
    collectedOfChunk[owner] = 0;
    nextToCollect[owner] += peers.size();
    unfinishedChunks--;
    return true;
  }

  @Override
  boolean isDone() {
    return unfinishedChunks == 0 && chunk(contributedStripes, 0) >= chunks.count();
  }
}
