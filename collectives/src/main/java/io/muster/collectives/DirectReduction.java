package io.muster.collectives;

import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;

/**
 * A reduction in one hop: each rank is sent everything that its output depends on. That is the
 * least data for a reduce-scatter. For an all-reduce or a reduce it is {@code n - 1} times the
 * input, which suits small tensors and few ranks.
 *
 * <p>Partners send each other the same number of chunks, if need be empty ones. So a rank that runs
 * only a window ahead of what it has been sent cannot flood anyone.
 */
final class DirectReduction extends Reduction {

  private static final int MIN_CHUNK_BYTES = 16 * 1024;
  private static final int WINDOW = 2 * BURST;

  private long sent;
  private int sentFrames;
  private long reduced;

  DirectReduction(Peers peers, Plan plan, ChunkChannel channel) {
    super(peers, plan, channel);
  }

  @Override
  void begin() {
    cut(plan.maxReducedBytes(), 1, MIN_CHUNK_BYTES, WINDOW);
    sent = 0;
    sentFrames = 0;
    reduced = 0;
  }

  @Override
  int moveChunks(Workspace workspace) {
    int work = 0;
    int frames = (peers.size() - 1) * channel.contributionFrames(workspace, chunks.chunkBytes());
    for (int i = 0; i < BURST && sent < Math.min(chunks.count(), reduced + window); i++) {
      while (sentFrames < frames && sendFrame(workspace)) {
        sentFrames++;
        work++;
      }
      if (sentFrames < frames) {
        break;
      }
      sentFrames = 0;
      sent++;
    }
    for (int i = 0; i < BURST && (reduced < sent || sentFrames > 0) && receive(workspace); i++) {
      reduced++;
      work++;
    }
    return work;
  }

  private boolean sendFrame(Workspace workspace) {
    int peer = peerOfFrame(sentFrames);
    return !plan.isPartner(peer)
        || channel.contribute(
            workspace,
            peer,
            plan.inputOffset(peer) + chunks.offset(sent),
            chunks.length(sent, plan.bytes(peers.self(), peer)),
            indexOfFrame(sentFrames));
  }

  private boolean receive(Workspace workspace) {
    int self = peers.self();
    if (!plan.flows(self, self)) {
      return reduced < sent && peers.takeSignal(plan.root(), CollectiveFrameType.CONTRIBUTION);
    }
    // In place, reducing overwrites the input, so that part must have been sent to all. Waiting for
    // the whole chunk would leave two ranks stuck at links that hold less than one.
    int limit = reduced < sent ? NO_LIMIT : indexOfFrame(sentFrames) * Frame.MAX_PAYLOAD_BYTES;
    long offset = chunks.offset(reduced);
    return reduce(
        workspace,
        plan.inputOffset(self) + offset,
        offset,
        chunks.length(reduced, plan.bytes(self, self)),
        limit,
        -1);
  }

  @Override
  boolean isDone() {
    return reduced == chunks.count();
  }
}
