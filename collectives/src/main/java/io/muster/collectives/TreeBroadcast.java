package io.muster.collectives;

import io.muster.core.workspace.Workspace;
import java.util.Arrays;

/**
 * Broadcast down a tree, in which a rank passes bytes on as they come. Places are counted from the
 * root, and the children of place {@code p} are {@code p * fanOut + 1} and on.
 *
 * <p>One chunk takes a wide tree, for few hops. More take a narrow one, so that no rank copies much
 * more than the others. So many that filling it is soon done take a chain, in which no rank sends
 * the tensor twice.
 */
final class TreeBroadcast extends Algorithm {
  private static final int WIDE = 7;
  private static final int NARROW = 2;
  private static final long CHAIN_BYTES_PER_RANK = 1 << 20;

  private final BulkReceive fromParent;
  private final BulkSend[] toChildren = new BulkSend[WIDE];
  private int children;

  TreeBroadcast(Peers peers, Plan plan) {
    super(peers, plan);
    fromParent = new BulkReceive(peers);
    Arrays.setAll(toChildren, _ -> new BulkSend(peers));
  }

  @Override
  void begin() {
    long bytes = plan.byteSize();
    int fanOut =
        bytes <= BulkSend.CHUNK_BYTES
            ? WIDE
            : bytes < CHAIN_BYTES_PER_RANK * peers.size() ? NARROW : 1;
    int position = Math.floorMod(peers.self() - plan.root(), peers.size());
    if (position == 0) {
      fromParent.skip();
    } else {
      fromParent.begin(peerAt((position - 1) / fanOut), 0, bytes);
    }
    int firstChild = position * fanOut + 1;
    children = Math.clamp((long) peers.size() - firstChild, 0, fanOut);
    // Not lent: a receiver has its undo copy to make, so the sender had better do its half.
    for (int child = 0; child < children; child++) {
      toChildren[child].begin(peerAt(firstChild + child), BulkSend.Source.OUTPUT, 0, bytes);
    }
  }

  private int peerAt(int position) {
    return (plan.root() + position) % peers.size();
  }

  @Override
  int doWork(Workspace workspace) {
    int work = fromParent.doWork(workspace);
    long held = peers.self() == plan.root() ? plan.byteSize() : fromParent.received();
    for (int child = 0; child < children; child++) {
      work += toChildren[child].doWork(workspace, held);
    }
    return work;
  }

  @Override
  boolean isDone() {
    for (int child = 0; child < children; child++) {
      if (!toChildren[child].isDone()) {
        return false;
      }
    }
    return fromParent.isDone();
  }
}
