package io.muster.collectives;

import io.muster.core.workspace.Workspace;
import io.muster.transport.chunk.Extents;
import java.util.ArrayList;
import java.util.List;

/**
 * An all-gather of any size on few links, also known as Bruck's algorithm. Blocks spread by the
 * {@link Dissemination} schedule, from output to output, in {@code ceil(log8 n)} steps. A rank
 * receives each block once, as in {@link DirectCopy}, and so sends {@code n - 1} blocks.
 *
 * <p>A rank receives from all its partners from the start, and sends in a step once the earlier
 * steps have brought their blocks.
 */
final class DisseminationAllGather extends Algorithm {
  private static final int OWN_BYTES_PER_CYCLE = 256 * 1024;

  /** A rank sends to the peer this far on, and receives from the one this far back. */
  private record Partner(int distance, int stride) {}

  /** In the order of their steps. */
  private final List<Partner> partners = new ArrayList<>();

  /** How much of this rank's own block has been copied from its input to its output. */
  private long copiedBytes;

  /** Whether the blocks of empty slots have been zeroed. */
  private boolean cleared;

  private boolean done;

  DisseminationAllGather(ChunkChannel channel, Plan plan) {
    super(channel, plan);
    for (int stride = 1; stride < channel.size(); stride *= Dissemination.RADIX) {
      for (int i = 1; i < Dissemination.RADIX && i * stride < channel.size(); i++) {
        partners.add(new Partner(i * stride, stride));
      }
    }
  }

  Algorithm begin(Workspace workspace) {
    copiedBytes = 0;
    cleared = false;
    done = false;
    for (int i = 0; i < partners.size(); i++) {
      Partner partner = partners.get(i);
      int blocks = Math.min(partner.stride, channel.size() - partner.distance);
      PeerTransfers to = channel.transfers(channel.around(partner.distance), workspace);
      setBlocks(to.sender.extents, workspace, channel.self(), blocks);
      to.sender.begin(false, false);
      PeerTransfers from = channel.transfers(channel.around(-partner.distance), workspace);
      setBlocks(from.receiver.extents, workspace, from.index, blocks);
      from.receiver.begin();
    }
    return this;
  }

  /** Sets the blocks of so many peers, up to the last. They may wrap around the output's end. */
  private void setBlocks(Extents extents, Workspace workspace, int last, int count) {
    int first = Math.floorMod(last + 1 - count, channel.size());
    long start = plan.outputOffset(first);
    extents.set(
        workspace.output(), start, endOf(first <= last ? last : channel.size() - 1) - start);
    if (first > last) {
      extents.then(workspace.output(), 0, endOf(last));
    }
  }

  private long endOf(int peer) {
    return plan.outputOffset(peer) + plan.bytes(peer, channel.self());
  }

  @Override
  int doWork(Workspace workspace) {
    if (!cleared) {
      plan.clearEmptySlots(workspace);
      cleared = true;
    }
    int self = channel.self();
    long ownBytes = plan.bytes(self, self);
    if (copiedBytes < ownBytes) {
      int length = (int) Math.min(OWN_BYTES_PER_CYCLE, ownBytes - copiedBytes);
      workspace.copy(copiedBytes, plan.outputOffset(self) + copiedBytes, length);
      copiedBytes += length;
      return 1;
    }
    int work = 0;
    int readyStride = channel.size();
    for (int i = 0; i < partners.size(); i++) {
      PeerTransfers from = channel.transfers(channel.around(-partners.get(i).distance), workspace);
      work += from.doWork(0, Long.MAX_VALUE);
      if (!from.receiver.isDone()) {
        readyStride = Math.min(readyStride, partners.get(i).stride);
      }
    }
    done = readyStride == channel.size();
    for (int i = 0; i < partners.size() && partners.get(i).stride <= readyStride; i++) {
      PeerTransfers to = channel.transfers(channel.around(partners.get(i).distance), workspace);
      work += to.doWork(Long.MAX_VALUE, Long.MAX_VALUE);
      done &= to.sender.isDone();
    }
    return work;
  }

  @Override
  boolean isDone() {
    return done;
  }
}
