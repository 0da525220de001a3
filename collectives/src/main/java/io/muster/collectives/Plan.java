package io.muster.collectives;

import io.muster.core.CustomReduction;
import io.muster.core.internal.Fingerprints;
import io.muster.core.workspace.Workspace;
import java.util.Arrays;
import java.util.List;

/**
 * A collective as ranges of bytes that go from one peer's input to another's output. Algorithms ask
 * the plan, and so need not know which collective they run. It translates between the two
 * numberings: a tensor has a block for each slot, filled or not, whereas peers are only the filled
 * slots.
 */
final class Plan {
  /** The slot of each peer. */
  private final int[] slots;

  private final int self;
  private Signature signature = Signature.BARRIER;
  private int root = -1;
  private long byteSize;

  Plan(List<Integer> slots, int self) {
    this.slots = slots.stream().mapToInt(slot -> slot).toArray();
    this.self = self;
  }

  @SuppressWarnings("ReferenceEquality")
  void begin(Signature signature) {
    if (signature == this.signature) {
      return;
    }
    this.signature = signature;
    byteSize = signature.byteSize();
    root =
        signature.root() == Signature.NO_ROOT ? -1 : Arrays.binarySearch(slots, signature.root());
  }

  Signature.Kind kind() {
    return signature.kind();
  }

  /** Returns the root among the peers. It is negative if there is none, or its slot is empty. */
  int root() {
    return root;
  }

  /** Returns whether the collective has a root, and that slot is empty. */
  boolean isRootless() {
    return root < 0 && signature.root() != Signature.NO_ROOT;
  }

  long byteSize() {
    return byteSize;
  }

  /** Returns whether one peer's input reaches another's output, even if with no bytes. */
  boolean flows(int from, int to) {
    return root < 0 ? from <= to || !kind().isScan() : (kind().isFromRoot() ? from : to) == root;
  }

  /** Returns how many of the first peers' inputs this rank's reduction combines. */
  int operands() {
    return !kind().isScan() ? slots.length : kind() == Signature.Kind.SCAN ? self + 1 : self;
  }

  /** Returns the length at whose multiples the tensors may be cut without splitting an element. */
  int granuleBytes() {
    return signature.op() instanceof CustomReduction custom
            && Chunks.CACHE_LINE % custom.elementBytes() != 0
        ? custom.elementBytes()
        : Chunks.CACHE_LINE;
  }

  /** Returns whether this rank and a peer have anything to say to each other. */
  boolean isPartner(int peer) {
    return root < 0 || peer == root || self == root;
  }

  /** Returns the bytes from one peer to another, of whom one must be this rank. */
  long bytes(int from, int to) {
    Blocks input = signature.input();
    Blocks output = signature.output();
    if (!flows(from, to)) {
      return 0;
    }
    if (output != null && (input == null || to == self)) {
      return toBytes(output.count(slots[from]));
    }
    return input != null ? toBytes(input.count(slots[to])) : byteSize();
  }

  /** Returns the most bytes that any peer's reduction covers. */
  long maxReducedBytes() {
    Blocks input = signature.input();
    return input != null ? toBytes(input.largestCount()) : byteSize();
  }

  /** Returns the length of a peer's input, unless it is an uneven all-to-all's. */
  long inputBytes(int peer) {
    return signature.inputBytes(slots[peer]);
  }

  /** Returns where in an input the bytes for a peer start. */
  long inputOffset(int to) {
    Blocks input = signature.input();
    return input == null ? 0 : toBytes(input.start(slots[to]));
  }

  /** Returns where in the output the bytes from a peer start. */
  long outputOffset(int from) {
    Blocks output = signature.output();
    return output == null ? 0 : toBytes(output.start(slots[from]));
  }

  private long toBytes(long count) {
    return count * signature.dtype().byteSize();
  }

  /**
   * Returns a digest of the counts that only this rank and a peer know, for their frames to
   * compare. It is zero except in an uneven all-to-all.
   */
  long salt(int peer) {
    int low = Math.min(self, peer);
    int high = Math.max(self, peer);
    return kind() == Signature.Kind.UNEVEN_ALL_TO_ALL
        ? Fingerprints.mix(bytes(low, high), bytes(high, low))
        : 0;
  }

  /** Zeroes the blocks of this rank's output that belong to empty slots. */
  void clearEmptySlots(Workspace workspace) {
    Blocks output = signature.output();
    // A full group has none, and is spared the allocation of a lambda.
    if (output != null
        && (output.slots() != slots.length || slots[slots.length - 1] >= slots.length)) {
      forEachEmptyBlock(workspace::clear);
    }
  }

  /** Is called with a range of bytes. */
  interface Range {
    void accept(long offset, long length);
  }

  /**
   * Calls back with the blocks of this rank's output that belong to empty slots, joining adjacent
   * ones.
   */
  void forEachEmptyBlock(Range range) {
    Blocks output = signature.output();
    if (output == null || !flows(self, self)) {
      return;
    }
    for (int peer = 0, next = 0; peer <= slots.length; peer++) {
      int filled = peer < slots.length ? slots[peer] : output.slots();
      if (filled > next) {
        long start = output.start(next);
        range.accept(toBytes(start), toBytes(output.start(filled) - start));
      }
      next = filled + 1;
    }
  }
}
