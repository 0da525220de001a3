package io.muster.collectives;

import io.muster.core.workspace.Workspace;
import java.util.Arrays;

/**
 * A broadcast down a tree, in which a rank passes chunks on to its children as they come from its
 * parent. Positions are counted from the root, and the children of position {@code p} are {@code p
 * * fanOut + 1} and those that follow it.
 *
 * <p>A rank sends {@code S} bytes to each child, and the first chunk takes as many steps as the
 * tree is deep. So a wide tree suits one chunk, for its few steps. A binary tree suits more, since
 * no rank copies much more than the others. A chain, in which no rank sends the tensor twice, suits
 * so many chunks that its {@code n - 1} steps do not matter.
 */
final class TreeBroadcast extends Algorithm {
  static final int MAX_FAN_OUT = 7;

  private final BulkReceive fromParent;
  private final BulkSend[] toChildren = new BulkSend[MAX_FAN_OUT];
  private int children;

  TreeBroadcast(ChunkChannel channel, Plan plan) {
    super(channel, plan);
    fromParent = new BulkReceive(channel);
    Arrays.setAll(toChildren, _ -> new BulkSend(channel));
  }

  Algorithm begin(int fanOut) {
    int position = Math.floorMod(channel.self() - plan.root(), channel.size());
    if (position > 0) {
      fromParent.begin(peerAt((position - 1) / fanOut), 0, plan.byteSize());
    }
    int firstChild = position * fanOut + 1;
    children = Math.clamp((long) channel.size() - firstChild, 0, fanOut);
    // Not exported: a receiver has its undo copy to make, so the sender had better do its half.
    for (int child = 0; child < children; child++) {
      toChildren[child].begin(
          peerAt(firstChild + child), BulkSend.Source.OUTPUT, 0, plan.byteSize());
    }
    return this;
  }

  private int peerAt(int position) {
    return (plan.root() + position) % channel.size();
  }

  @Override
  int doWork(Workspace workspace) {
    int work = fromParent.doWork(workspace);
    long held = channel.self() == plan.root() ? plan.byteSize() : fromParent.received();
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
