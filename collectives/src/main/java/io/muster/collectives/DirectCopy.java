package io.muster.collectives;

import io.muster.core.workspace.Workspace;
import io.muster.transport.chunk.ChunkReceiver;
import io.muster.transport.chunk.ChunkSender;

/**
 * A gather, scatter, all-gather or all-to-all in one step: every block goes straight to the rank
 * that gets it, all at the same time.
 *
 * <p>That moves the least data. A rank sends each block once to each rank that needs it: its input
 * {@code n - 1} times in an all-gather, its input once in a gather, and all blocks but its own in
 * an all-to-all or as the root of a scatter.
 */
final class DirectCopy extends Algorithm {
  private static final int OWN_BYTES_PER_CYCLE = 256 * 1024;

  /** How much of this rank's own block has been copied from its input to its output. */
  private long copiedBytes;

  /** Whether the blocks of empty slots have been zeroed. */
  private boolean cleared;

  private boolean done;

  DirectCopy(ChunkChannel channel, Plan plan) {
    super(channel, plan);
  }

  Algorithm begin(Workspace workspace) {
    int self = channel.self();
    copiedBytes = 0;
    cleared = false;
    done = false;
    // In a gather, only the root has other bytes to copy.
    boolean isBusy = plan.kind() != Signature.Kind.GATHER;
    for (int distance = 1; distance < channel.size(); distance++) {
      int peer = channel.around(distance);

      if (plan.flows(self, peer)) {
        ChunkSender sender = channel.transfers(peer, workspace).sender;
        sender.extents.set(workspace.input(), plan.inputOffset(peer), plan.bytes(self, peer));
        sender.begin(isBusy, false);
      }
      if (plan.flows(peer, self)) {
        ChunkReceiver receiver = channel.transfers(peer, workspace).receiver;
        receiver.extents.set(workspace.output(), plan.outputOffset(peer), plan.bytes(peer, self));
        receiver.begin();
      }
      channel.salt(peer, plan.salt(peer));
    }
    return this;
  }

  @Override
  int doWork(Workspace workspace) {
    if (!cleared) {
      plan.clearEmptySlots(workspace);
      cleared = true;
    }
    int work = 0;
    boolean transfersDone = true;
    for (int distance = 1; distance < channel.size(); distance++) {
      if (plan.isPartner(channel.around(distance))) {
        PeerTransfers peer = channel.transfers(channel.around(distance), workspace);
        work += peer.doWork(Long.MAX_VALUE, Long.MAX_VALUE);
        transfersDone &= peer.isDone();
      }
    }
    // Nobody waits for this rank's own block, so it fills the gaps.
    int self = channel.self();
    long ownBytes = plan.bytes(self, self);
    if ((work == 0 || transfersDone) && copiedBytes < ownBytes) {
      int length = (int) Math.min(OWN_BYTES_PER_CYCLE, ownBytes - copiedBytes);
      workspace.copy(
          plan.inputOffset(self) + copiedBytes, plan.outputOffset(self) + copiedBytes, length);
      copiedBytes += length;
      work++;
    }
    done = transfersDone && copiedBytes == ownBytes;
    return work;
  }

  @Override
  boolean isDone() {
    return done;
  }
}
