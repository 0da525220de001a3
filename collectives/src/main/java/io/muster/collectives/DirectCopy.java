package io.muster.collectives;

import io.muster.core.workspace.Workspace;
import java.util.Arrays;

/**
 * A gather, scatter, all-gather or all-to-all in one step: every block goes straight to the rank
 * that gets it, all at the same time.
 *
 * <p>That moves the least data. A rank sends each block once to each rank that needs it: its input
 * {@code n - 1} times in an all-gather, its input once in a gather, and all blocks but its own in
 * an all-to-all or as the root of a scatter.
 */
final class DirectCopy extends Algorithm {
  private static final int OWN_BYTES_PER_CYCLE = 64 * 1024;

  private final BulkSend[] sends;
  private final BulkReceive[] receives;

  /** How much of this rank's own block has been copied from its input to its output. */
  private long copiedBytes;

  /** Whether the blocks of empty slots have been zeroed. */
  private boolean cleared;

  private boolean done;

  DirectCopy(ChunkChannel channel, Plan plan) {
    super(channel, plan);
    sends = new BulkSend[channel.size()];
    receives = new BulkReceive[channel.size()];
    Arrays.setAll(sends, _ -> new BulkSend(channel));
    Arrays.setAll(receives, _ -> new BulkReceive(channel));
  }

  Algorithm begin() {
    int self = channel.self();
    copiedBytes = 0;
    cleared = false;
    done = false;
    // A gather's root has the most to do, so the others had better do their half of the copying.
    BulkSend.Source source =
        plan.kind() == Signature.Kind.GATHER
            ? BulkSend.Source.INPUT
            : BulkSend.Source.EXPORTED_INPUT;
    for (int distance = 1; distance < channel.size(); distance++) {
      int peer = channel.around(distance);

      if (plan.flows(self, peer)) {
        sends[peer].begin(peer, source, plan.inputOffset(peer), plan.bytes(self, peer));
      }
      if (plan.flows(peer, self)) {
        receives[peer].begin(peer, plan.outputOffset(peer), plan.bytes(peer, self));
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
      BulkSend send = sends[channel.around(distance)];
      work += send.doWork(workspace, Long.MAX_VALUE);
      transfersDone &= send.isDone();
    }
    for (int distance = 1; distance < channel.size(); distance++) {
      BulkReceive receive = receives[channel.around(-distance)];
      work += receive.doWork(workspace);
      transfersDone &= receive.isDone();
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
