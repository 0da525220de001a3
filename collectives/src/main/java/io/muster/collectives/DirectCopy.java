package io.muster.collectives;

import io.muster.core.workspace.Workspace;
import java.util.Arrays;

/**
 * A gather, scatter, all-gather or all-to-all in one hop, which moves the least data: every block
 * flows straight to the rank that gets it, all at the same time.
 */
final class DirectCopy extends Algorithm {
  private static final int OWN_BYTES_PER_CYCLE = 64 * 1024;

  private final BulkSend[] sends;
  private final BulkReceive[] receives;
  private long copiedBytes;
  private boolean cleared;
  private boolean done;

  DirectCopy(Peers peers, Plan plan) {
    super(peers, plan);
    sends = new BulkSend[peers.size()];
    receives = new BulkReceive[peers.size()];
    Arrays.setAll(sends, _ -> new BulkSend(peers));
    Arrays.setAll(receives, _ -> new BulkReceive(peers));
  }

  @Override
  void begin() {
    int self = peers.self();
    copiedBytes = 0;
    cleared = false;
    done = false;
    // A gather's root has the most to do, so the others had better do their half of the copying.
    BulkSend.Source source =
        plan.kind() == Signature.Kind.GATHER
            ? BulkSend.Source.INPUT
            : BulkSend.Source.EXPORTED_INPUT;
    for (int distance = 1; distance < peers.size(); distance++) {
      int peer = peers.around(distance);
      long out = plan.bytes(self, peer);
      long in = plan.bytes(peer, self);
      sends[peer].skip();
      receives[peer].skip();
      if (plan.flows(self, peer)) {
        sends[peer].begin(peer, source, plan.inputOffset(peer), out);
      }
      if (plan.flows(peer, self)) {
        receives[peer].begin(peer, plan.outputOffset(peer), in);
      }
      plan.salt(peers, peer);
    }
  }

  @Override
  int doWork(Workspace workspace) {
    if (!cleared) {
      plan.clearEmptySlots(workspace);
      cleared = true;
    }
    int work = 0;
    boolean transfersDone = true;
    for (int distance = 1; distance < peers.size(); distance++) {
      BulkSend send = sends[peers.around(distance)];
      work += send.doWork(workspace, Long.MAX_VALUE);
      transfersDone &= send.isDone();
    }
    for (int distance = 1; distance < peers.size(); distance++) {
      BulkReceive receive = receives[peers.around(-distance)];
      work += receive.doWork(workspace);
      transfersDone &= receive.isDone();
    }
    // Nobody waits for this rank's own block, so it fills the gaps.
    long ownBytes = plan.bytes(peers.self(), peers.self());
    if ((work == 0 || transfersDone) && copiedBytes < ownBytes) {
      int length = (int) Math.min(OWN_BYTES_PER_CYCLE, ownBytes - copiedBytes);
      workspace.copy(
          plan.inputOffset(peers.self()) + copiedBytes,
          plan.outputOffset(peers.self()) + copiedBytes,
          length);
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
