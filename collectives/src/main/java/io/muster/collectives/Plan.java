package io.muster.collectives;

import io.muster.core.internal.Fingerprints;
import io.muster.core.workspace.Workspace;
import java.util.Arrays;
import java.util.List;

/**
 * A collective as bytes that go from one peer's input to another's output. Algorithms ask this, and
 * so need not know which collective they run. Layouts are by slot, and peers are the filled slots.
 */
final class Plan {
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

  long byteSize() {
    return byteSize;
  }

  /** Returns whether one peer's input reaches another's output, be it with no bytes. */
  boolean flows(int from, int to) {
    return root < 0 || (kind().isFromRoot() ? from : to) == root;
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
    Blocks output = signature.output();
    if (kind().isFromRoot() && peer != root) {
      return 0;
    }
    return output != null && signature.input() == null
        ? toBytes(output.count(slots[peer]))
        : byteSize();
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

  /** Where only two partners know their counts, has their frames compare those too. */
  void salt(Peers peers, int peer) {
    if (kind() == Signature.Kind.UNEVEN_ALL_TO_ALL) {
      long out = bytes(self, peer);
      long in = bytes(peer, self);
      peers.salt(peer, self < peer ? Fingerprints.mix(out, in) : Fingerprints.mix(in, out));
    }
  }

  /** Zeroes the blocks of this rank's output that belong to empty slots. */
  void clearEmptySlots(Workspace workspace) {
    Blocks output = signature.output();
    // A full group has none, and is spared the garbage.
    if (output != null
        && (output.slots() != slots.length || slots[slots.length - 1] >= slots.length)) {
      forEachEmptyBlock(workspace::clear);
    }
  }

  /** Is shown a range of bytes. */
  interface Range {
    void accept(long offset, long length);
  }

  /** Shows those blocks, with neighbours joined. */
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
