package io.muster.collectives;

/**
 * A {@link Plan} on a device, as one step or two.
 *
 * <p>In one step, each rank is sent all that its output depends on, and sends as many bytes as in a
 * {@link DirectCopy} or a {@link DirectReduction}. The root of a broadcast sends {@code (n - 1) S}.
 *
 * <p>In two steps, the tensor is cut into one block for each <em>owner</em>. The first step brings
 * an owner the inputs of its block, and in the second it shares the block's result. A rank then
 * sends about {@code 2 (n - 1) S / n} bytes in an all-reduce, and at most about {@code S} in a
 * reduce or a broadcast.
 */
final class DeviceSchedule {
  /**
   * Blocks are multiples of this. That keeps them aligned, and gives a small tensor fewer owners.
   */
  private static final long GRANULE_BYTES = 64 << 10;

  private final Plan plan;
  private final boolean twoSteps;
  private final boolean broadcast;
  private final long blockBytes;

  DeviceSchedule(Plan plan, int ranks, boolean twoSteps) {
    this.plan = plan;
    this.twoSteps = twoSteps;
    broadcast = plan.kind() == Signature.Kind.BROADCAST;
    int owners = broadcast ? Math.max(1, ranks - 1) : ranks;
    blockBytes = Math.ceilDiv(plan.byteSize(), owners * GRANULE_BYTES) * GRANULE_BYTES;
  }

  /**
   * Returns where an owner's block starts. A broadcast's root, who has enough to send, owns none.
   */
  long blockStart(int owner) {
    int index = broadcast && owner > plan.root() ? owner - 1 : owner;
    return Math.min(index * blockBytes, plan.byteSize());
  }

  private long blockLength(int owner) {
    return blockStart(owner + 1) - blockStart(owner);
  }

  /** Returns the bytes from one peer to another in the first step. One must be this rank. */
  long first(int from, int to) {
    long ofBlock = broadcast && from != plan.root() ? 0 : blockLength(to);
    return twoSteps ? ofBlock : plan.bytes(from, to);
  }

  /** Returns where in an input the first step's bytes for a peer start. */
  long source(int to) {
    return twoSteps ? blockStart(to) : plan.inputOffset(to);
  }

  /** Returns where in an output the first step's bytes, or their reduction, go. */
  long target(int from, int to) {
    return twoSteps ? blockStart(to) : plan.outputOffset(from);
  }

  /** Returns the bytes of its block's result that one peer shares with another. */
  long second(int from, int to) {
    return twoSteps && getsResult(to) ? blockLength(from) : 0;
  }

  /** Returns whether a peer's output is written. */
  boolean getsResult(int peer) {
    return broadcast ? peer != plan.root() : !plan.kind().isToRoot() || peer == plan.root();
  }
}
