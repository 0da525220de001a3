package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.CONTRIBUTION;
import static io.muster.collectives.CollectiveFrameType.RESULT;

import io.muster.collectives.Signature.Kind;
import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import java.util.Arrays;

/**
 * An all-reduce in two steps that moves the least data: a reduce-scatter, and then an all-gather.
 *
 * <p>The tensor is cut into chunks, which are dealt out to the ranks like cards: rank {@code r}
 * <em>owns</em> the chunks {@code r}, {@code n + r}, {@code 2n + r} and so on. A row of {@code n}
 * chunks, one of each owner, is a <em>stripe</em>. A tensor too small for {@code n} chunks has
 * fewer owners. Each stripe passes four stages:
 *
 * <ol>
 *   <li>Every rank <em>contributes</em> each chunk of its input to that chunk's owner.
 *   <li>Every owner <em>reduces</em> the contributions to its chunk.
 *   <li>Every owner <em>shares</em> its result with all other ranks.
 *   <li>Every rank <em>collects</em> the other owners' results into its output.
 * </ol>
 *
 * <p>The stages run only a few stripes apart, so a stripe is still in cache when its results come
 * back. A rank sends about {@code (n - 1) S / n} bytes in each step, so {@code 2 (n - 1) S / n} in
 * all. A reduce is the same, but that owners send their results only to the root. A rank other than
 * the root then sends {@code S} bytes.
 *
 * <p>Invariant: a rank contributes at most one window of stripes ahead of those that it has shared.
 * That bounds what a late rank is sent. It also lets an owner keep its results in a ring of two
 * windows, {@code 2w} chunks, in its staging buffer. For when the owner can reduce stripe {@code
 * b}, every peer has contributed to {@code b}, and so has reduced stripe {@code b - w}. For that
 * the peer has read the owner's contribution to {@code b - w}, which the owner sent after its
 * result of {@code b - 2w}. Lanes keep order, so every peer has collected that result, and its
 * place is free. Likewise, a rank that may contribute to {@code b} has had every owner's
 * contribution to {@code b - w}, so those have reduced {@code b - 2w}.
 */
final class ReduceScatterAllGather extends Algorithm {
  static final int MIN_CHUNK_BYTES = 4096;

  /** A wider window would push a stripe out of cache before its results come back. */
  private static final int WINDOW_WITHIN_HOST = 4;

  private final Chunks chunks = new Chunks();
  private final ChunkChannel.Batch contributions;
  private final ChunkChannel.Batch results;

  /** For each owner, the next of its chunks to collect. */
  private final long[] nextToCollect;

  /** For each owner, how much of that chunk has been collected. */
  private final int[] collectedBytes;

  private int window;
  private long contributedStripes;
  private long reducedStripes;
  private long sharedStripes;

  /** The chunks that this rank has yet to share or to collect. */
  private long unfinishedChunks;

  private boolean hasOutput;

  ReduceScatterAllGather(ChunkChannel channel, Plan plan) {
    super(channel, plan);
    contributions = new ChunkChannel.Batch(CONTRIBUTION, channel.size());
    results = new ChunkChannel.Batch(RESULT, channel.size());
    nextToCollect = new long[channel.size()];
    collectedBytes = new int[channel.size()];
  }

  Algorithm begin() {
    int ranks = channel.size();
    chunks.cut(
        plan.byteSize(), ranks, MIN_CHUNK_BYTES, channel.maxChunkBytes(), plan.granuleBytes());
    window = channel.window(chunks, WINDOW_WITHIN_HOST);
    // If every rank owns a chunk, all links are needed, and would else open one by one.
    for (int distance = 1; chunks.count() >= ranks && distance < ranks; distance++) {
      channel.lane(channel.around(distance)).prepare();
    }
    Arrays.setAll(nextToCollect, owner -> owner);

    contributedStripes = 0;
    reducedStripes = 0;
    sharedStripes = 0;
    hasOutput = plan.flows(channel.self(), channel.self());
    unfinishedChunks =
        hasOutput ? chunks.count() : Math.ceilDiv(chunks.count() - channel.self(), ranks);
    return this;
  }

  @Override
  int doWork(Workspace workspace) {
    int work = 0;
    for (int i = 0, moved = 1; i < ChunkChannel.BURST && moved > 0; i++) {
      moved = contribute(workspace);
      moved +=
          hasOutput
              ? reduce(workspace) + share(workspace) + collect(workspace)
              : reduceForRoot(workspace);
      work += moved;
    }
    return work + channel.takeProgress();
  }

  private long chunk(long stripe, int owner) {
    return stripe * channel.size() + owner;
  }

  private int contribute(Workspace workspace) {
    if (chunk(contributedStripes, 0) >= chunks.count()
        || contributedStripes >= sharedStripes + window) {
      return 0;
    }
    if (contributions.isEmpty()) {
      contributions.begin(chunks, contributedStripes);
      for (int owner = 0; owner < channel.size(); owner++) {
        long chunk = chunk(contributedStripes, owner);
        int length = chunk < chunks.count() ? chunks.length(chunk) : ChunkChannel.NONE;
        contributions.put(owner, chunks.offset(chunk), length);
      }
    }
    int work = channel.send(workspace, contributions);
    contributedStripes += contributions.isEmpty() ? 1 : 0;
    return work;
  }

  private int reduce(Workspace workspace) {
    long chunk = chunk(reducedStripes, channel.self());
    if (chunk >= chunks.count()) {
      return 0;
    }
    long offset = chunks.offset(chunk);
    long resultOffset = ChunkChannel.stagingOffset(chunks, reducedStripes);
    if (!channel.reduce(
        workspace, offset, offset, chunks.length(chunk), Integer.MAX_VALUE, resultOffset)) {
      return 0;
    }
    reducedStripes++;
    return 1;
  }

  /**
   * Reduces straight into the link to the root, because this rank's tensor must stay as it is. A
   * reduce is never staged, so a chunk fits in a frame.
   */
  private int reduceForRoot(Workspace workspace) {
    long chunk = chunk(reducedStripes, channel.self());
    Frame frame =
        chunk < chunks.count() && channel.peekContributions(chunks.length(chunk), 0) >= 0
            ? channel.claim(plan.root(), RESULT, chunks.length(chunk))
            : null;
    if (frame == null) {
      return 0;
    }
    workspace.reduceInto(frame, chunks.offset(chunk), channel.contributions(), channel.self());
    channel.commit(plan.root());
    channel.releaseContributions(chunks.length(chunk));
    reducedStripes++;
    sharedStripes++;
    unfinishedChunks--;
    return 1;
  }

  private int share(Workspace workspace) {
    if (sharedStripes == reducedStripes) {
      return 0;
    }
    long chunk = chunk(sharedStripes, channel.self());
    int work = 1;
    if (plan.kind() == Kind.ALL_REDUCE) { // The root of a reduce shares with nobody.
      if (results.isEmpty()) {
        results.begin(chunks, sharedStripes);
        results.putAll(chunks.offset(chunk), chunks.length(chunk));
      }
      work = channel.send(workspace, results);
    }
    if (results.isEmpty()) {
      sharedStripes++;
      unfinishedChunks--;
    }
    return work;
  }

  private int collect(Workspace workspace) {
    int work = 0;
    for (int distance = 1; distance < channel.size(); distance++) {
      int owner = channel.around(-distance);
      work += nextToCollect[owner] < chunks.count() && collect(workspace, owner) ? 1 : 0;
    }
    return work;
  }

  /** Copies as much of an owner's next result as has come, and returns whether that was all. */
  private boolean collect(Workspace workspace, int owner) {
    long chunk = nextToCollect[owner];
    int length = chunks.length(chunk);
    while (collectedBytes[owner] < length) {
      Span result = channel.peekChunk(owner, RESULT, length, collectedBytes[owner]);
      if (result == null) {
        return false;
      }
      workspace.writeOutput(chunks.offset(chunk) + collectedBytes[owner], result);
      collectedBytes[owner] += result.length();
      channel.releaseChunk(owner, result.length());
    }
    collectedBytes[owner] = 0;
    nextToCollect[owner] += channel.size();
    unfinishedChunks--;
    return true;
  }

  @Override
  boolean isDone() {
    return unfinishedChunks == 0 && chunk(contributedStripes, 0) >= chunks.count();
  }
}
