package io.muster.collectives;

/**
 * A {@link Plan} as one hop or two. In one, each rank is sent all that its output depends on. In
 * two, the tensor is cut into a block for each <em>owner</em>, who is sent that block's inputs and
 * then shares its result. That spares a rank with many peers from moving the tensor many times.
 */
final class DeviceSchedule {
  /** Up to this much sent per rank, one hop beats moving the least data. */
  private static final long MAX_DIRECT_BYTES = 1 << 20;

  /** A smaller tensor has fewer owners. It also keeps blocks aligned. */
  private static final long GRANULE_BYTES = 64 << 10;

  private final Plan plan;
  private final boolean two;
  private final boolean broadcast;
  private final long blockBytes;

  DeviceSchedule(Plan plan, int ranks) {
    this.plan = plan;
    broadcast = plan.kind() == Signature.Kind.BROADCAST;
    two =
        !plan.kind().dividesInput()
            && !plan.kind().dividesOutput()
            && ranks > 2
            && (ranks > CommitBarrier.RADIX || plan.byteSize() * (ranks - 1) > MAX_DIRECT_BYTES);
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

  /** Returns the bytes from one peer to another in the first hop. One must be this rank. */
  long first(int from, int to) {
    return !two ? plan.bytes(from, to) : broadcast && from != plan.root() ? 0 : blockLength(to);
  }

  /** Returns where in an input the first hop's bytes for a peer start. */
  long source(int to) {
    return two ? blockStart(to) : plan.inputOffset(to);
  }

  /** Returns where in an output the first hop's bytes, or their reduction, go. */
  long target(int from, int to) {
    return two ? blockStart(to) : plan.outputOffset(from);
  }

  /** Returns the bytes of its block's result that one peer shares with another. */
  long second(int from, int to) {
    return two && getsResult(to) ? blockLength(from) : 0;
  }

  /** Returns whether a peer's output is written. */
  boolean getsResult(int peer) {
    return broadcast ? peer != plan.root() : !plan.kind().isToRoot() || peer == plan.root();
  }
}
