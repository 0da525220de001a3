package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.CONTRIBUTION;

import io.muster.core.workspace.Workspace;

/**
 * A reduction in one step: each rank is sent everything that its output depends on, in chunks, and
 * reduces a chunk once it has come from all.
 *
 * <p>In a reduce-scatter a rank sends every block but its own, about {@code (n - 1) S / n} bytes,
 * which is the least possible. In an all-reduce it sends {@code (n - 1) S} bytes, which suits small
 * tensors and few ranks. In a reduce it sends {@code S} bytes to the root, and in a scan to each
 * later rank.
 *
 * <p>Invariant: two ranks that talk at all send each other the same number of chunks, if need be
 * empty ones, and a rank sends at most a window more chunks than it has received. So nobody floods
 * a rank that is late. A peer that has sent chunk {@code c - w} has reduced chunk {@code c - 2w},
 * so two windows of staged chunks are enough.
 */
final class DirectReduction extends Algorithm {
  static final int MIN_CHUNK_BYTES = 16 * 1024;
  private static final int WINDOW_WITHIN_HOST = 2 * ChunkChannel.BURST;

  private final Chunks chunks = new Chunks();
  private final ChunkChannel.Batch contributions;
  private int window;

  /** The chunks that have been sent whole to every partner. */
  private long sent;

  /**
   * The chunks that have been reduced or, by a rank without an output, acknowledged by the root.
   */
  private long reduced;

  /** The next of the later ranks of a scan whose empty chunk is due. */
  private int nextEmptySender;

  DirectReduction(ChunkChannel channel, Plan plan) {
    super(channel, plan);
    contributions = new ChunkChannel.Batch(CONTRIBUTION, channel.size());
  }

  Algorithm begin() {
    chunks.cut(
        plan.maxReducedBytes(), 1, MIN_CHUNK_BYTES, channel.maxChunkBytes(), plan.granuleBytes());
    window = channel.window(chunks, WINDOW_WITHIN_HOST);

    sent = 0;
    reduced = 0;
    nextEmptySender = channel.self() + 1;
    return this;
  }

  @Override
  int doWork(Workspace workspace) {
    int work = 0;
    for (int i = 0;
        i < ChunkChannel.BURST && sent < Math.min(chunks.count(), reduced + window);
        i++) {
      work += contribute(workspace);
      if (!contributions.isEmpty()) {
        break;
      }
      sent++;
    }
    for (int i = 0; i < ChunkChannel.BURST && reduced < chunks.count() && reduce(workspace); i++) {
      reduced++;
      nextEmptySender = channel.self() + 1;
      work++;
    }
    return work + channel.takeProgress();
  }

  private int contribute(Workspace workspace) {
    if (contributions.isEmpty()) {
      contributions.begin(chunks, sent);
      for (int peer = 0; peer < channel.size(); peer++) {
        int length =
            plan.isPartner(peer)
                ? chunks.length(sent, plan.bytes(channel.self(), peer))
                : ChunkChannel.NONE;
        contributions.put(peer, plan.inputOffset(peer) + chunks.offset(sent), length);
      }
    }
    return channel.send(workspace, contributions);
  }

  private boolean reduce(Workspace workspace) {
    int self = channel.self();
    if (!plan.flows(self, self)) {
      return reduced < sent && channel.takeSignal(plan.root(), CONTRIBUTION);
    }
    for (; nextEmptySender < channel.size() && plan.kind().isScan(); nextEmptySender++) {
      if (!channel.takeSignal(nextEmptySender, CONTRIBUTION)) {
        return false;
      }
    }
    // The result may overwrite the input, so that part must have been sent to all. Waiting for
    // the whole chunk would leave two ranks stuck at links that hold less than one.
    int limit =
        reduced < sent || !plan.kind().mayOverwriteWhatItSends()
            ? Integer.MAX_VALUE
            : contributions.sentBytes();
    long offset = chunks.offset(reduced);
    int length = chunks.length(reduced, plan.bytes(self, self));
    return channel.reduce(
        workspace, plan.inputOffset(self) + offset, offset, length, limit, ChunkChannel.NONE);
  }

  @Override
  boolean isDone() {
    return reduced == chunks.count() && sent == chunks.count();
  }
}
