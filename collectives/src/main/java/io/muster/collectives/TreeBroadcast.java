package io.muster.collectives;

import io.muster.core.workspace.Workspace;
import io.muster.transport.chunk.ChunkReceiver;
import io.muster.transport.chunk.ChunkSender;
import java.util.ArrayList;
import java.util.List;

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

  /** The transfers with this rank's parent, unless it is the root, and then with its children. */
  private final List<PeerTransfers> neighbours = new ArrayList<>();

  TreeBroadcast(ChunkChannel channel, Plan plan) {
    super(channel, plan);
  }

  Algorithm begin(int fanOut, Workspace workspace) {
    int position = Math.floorMod(channel.self() - plan.root(), channel.size());
    neighbours.clear();
    if (position > 0) {
      ChunkReceiver receiver = add((position - 1) / fanOut, workspace).receiver;
      receiver.extents.set(workspace.output(), 0, plan.byteSize());
      receiver.begin();
    }
    int firstChild = position * fanOut + 1;
    for (int child = firstChild; child < Math.min(channel.size(), firstChild + fanOut); child++) {
      ChunkSender sender = add(child, workspace).sender;
      sender.extents.set(workspace.output(), 0, plan.byteSize());
      // A receiver has its undo copy to make, so the sender had better do its half.
      sender.begin(false, false);
    }
    return this;
  }

  private PeerTransfers add(int position, Workspace workspace) {
    neighbours.add(channel.transfers(peerAt(position), workspace));
    return neighbours.getLast();
  }

  private int peerAt(int position) {
    return (plan.root() + position) % channel.size();
  }

  @Override
  int doWork(Workspace workspace) {
    int work = 0;
    for (int i = 0; i < neighbours.size(); i++) {
      long held =
          channel.self() == plan.root()
              ? plan.byteSize()
              : neighbours.getFirst().receiver.placedBytes();
      work += neighbours.get(i).doWork(held, Long.MAX_VALUE);
    }
    return work;
  }

  @Override
  boolean isDone() {
    for (int i = 0; i < neighbours.size(); i++) {
      if (!neighbours.get(i).isDone()) {
        return false;
      }
    }
    return true;
  }
}
