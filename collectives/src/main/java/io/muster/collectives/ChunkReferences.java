package io.muster.collectives;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.SharedHeap;
import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.RemoteKey;
import io.muster.transport.RemoteMemory;
import io.muster.transport.wire.WireException;
import java.util.Arrays;
import java.util.BitSet;
import org.jspecify.annotations.Nullable;

/**
 * Lets the chunks of a reduction go <em>by reference</em>: a peer that has mapped this rank's
 * {@link SharedHeap} reduces them, or copies them, from where they lie. A chunk is in one of three
 * places:
 *
 * <ul>
 *   <li>In the undo copy, if an all-reduce or a scan works in place. That copy must be made anyway.
 *   <li>In the tensor itself, if that is a shared tensor.
 *   <li>In a staging buffer, which is a ring of two windows of chunks. There is one for each peer's
 *       contributions, and one for the results, which are written once for all. The algorithms show
 *       that two windows are enough.
 * </ul>
 *
 * <p>Invariant: bytes stay as they are while a peer that could commit the collective reads them.
 * Muster's own memory is used again only when all hold their result, or after a decision. A tensor
 * may be closed or changed as soon as the call ends on this rank, so peers <em>release</em> it
 * before this rank enters the commit barrier.
 */
final class ChunkReferences {
  /** Where a chunk that goes by reference lies. The ordinal is the detail of its frame. */
  enum Place {
    /** It does not go by reference. */
    NONE,
    UNDO_COPY,
    TENSOR,
    STAGING
  }

  /** A shorter chunk is as quickly copied. */
  private static final int MIN_BYTES = 4096;

  private final Lane[] lanes;
  private final int self;
  private final RemoteKey key = new RemoteKey();

  /**
   * For each peer, the staging buffer for its contributions; and for this rank, that for results.
   */
  private final @Nullable HostMemory[] staging;

  /**
   * The peers that have been referred to this rank's tensors, and those that have referred it to
   * theirs.
   */
  final BitSet awaitedReleases = new BitSet();

  final BitSet owedReleases = new BitSet();

  private SharedHeap heap = SharedHeap.NONE;

  /** Whether the current collective overwrites its contributions. */
  private boolean overwritesInput;

  private boolean isStaging;

  /** Whether a peer has been referred to the undo copy in the current collective. */
  private boolean hasExportedUndoCopy;

  ChunkReferences(Lane[] lanes, int self) {
    this.lanes = lanes;
    this.self = self;
    staging = new HostMemory[lanes.length];
  }

  /**
   * Starts a reduction.
   *
   * @param staged whether it copies chunks to staging buffers if they are not in the heap already
   * @param sharesResults whether it stages its results too
   */
  void begin(Workspace workspace, Plan plan, boolean staged, boolean sharesResults) {
    heap = workspace.heap();
    overwritesInput =
        plan.kind().mayOverwriteWhatItSends() && workspace.input() == workspace.output();
    isStaging = staged;
    if (sharesResults && workspace.output().offsetIn(heap) < 0) {
      staging[self] = heap.takeBuffer();
    }
    if (staged
        && (overwritesInput
            ? workspace.sharedUndoCopy() == null
            : workspace.input().offsetIn(heap) < 0)) {
      for (int peer = 0; peer < lanes.length; peer++) {
        if (peer != self && plan.bytes(self, peer) > 0) {
          staging[peer] = heap.takeBuffer();
        }
      }
    }
  }

  /** Returns the buffer that gets a copy of each result, if there is one. */
  @Nullable HostMemory resultBuffer() {
    return staging[self];
  }

  /** Returns from where a peer could read a chunk. */
  Place placeOf(Workspace workspace, int peer, CollectiveFrameType type, int length) {
    RemoteMemory mapped =
        length < MIN_BYTES ? RemoteMemory.NONE : lanes[peer].remoteMemory(RemoteMemory.Kind.MAPPED);
    if (mapped == RemoteMemory.NONE) {
      return Place.NONE;
    }
    Place first =
        type == CollectiveFrameType.CONTRIBUTION && overwritesInput
            ? Place.UNDO_COPY
            : Place.TENSOR;
    Memory memory = memoryAt(first, workspace, peer, type);
    if (memory != null && mapped.canExport(memory)) {
      return first;
    }
    memory = memoryAt(Place.STAGING, workspace, peer, type);
    return memory != null && mapped.canExport(memory) ? Place.STAGING : Place.NONE;
  }

  private @Nullable Memory memoryAt(
      Place place, Workspace workspace, int peer, CollectiveFrameType type) {
    boolean isResult = type == CollectiveFrameType.RESULT;
    return switch (place) {
      case UNDO_COPY -> workspace.sharedUndoCopy();
      case TENSOR -> isResult ? workspace.output() : workspace.input();
      case STAGING -> staging[isResult ? self : peer];
      case NONE -> null;
    };
  }

  /**
   * Brings a chunk to its place, unless it is there already as a result is, and returns its key.
   */
  RemoteKey export(
      Place place,
      Workspace workspace,
      int peer,
      CollectiveFrameType type,
      long offset,
      int length,
      long stagingOffset) {
    Memory memory = requireNonNull(memoryAt(place, workspace, peer, type));
    if (place == Place.UNDO_COPY) {
      hasExportedUndoCopy = true;
      workspace.saveForPeers(offset + length);
    } else if (place == Place.TENSOR) {
      awaitedReleases.set(peer);
    } else if (type == CollectiveFrameType.CONTRIBUTION) {
      heap.copyIn(workspace.input(), offset, memory.segment(), stagingOffset, length);
    }
    lanes[peer]
        .remoteMemory(RemoteMemory.Kind.MAPPED)
        .startExport(memory, place == Place.STAGING ? stagingOffset : offset, length, key);
    return key;
  }

  /**
   * Points a span at the chunk that a peer's frame refers to. Returns false if the link has been
   * closed, or fails it.
   */
  boolean resolve(int peer, Frame frame, int length, Span chunk) {
    try {
      key.readFrom(frame);
      if (key.byteSize() != length || !lanes[peer].remoteMemory(key.kind()).pointAt(key, chunk)) {
        throw new WireException(
            "a reference to "
                + key.byteSize()
                + " bytes that are not mapped, or not those that are due");
      }
    } catch (WireException e) {
      if (lanes[peer].isOpen()) {
        lanes[peer].fail(String.valueOf(e.getMessage()));
      }
      return false;
    }
    if (frame.detail() == Place.TENSOR.ordinal()) {
      owedReleases.set(peer);
    }
    return true;
  }

  /**
   * Ends a collective whose peers may go on reading. What they could read stays as it is until the
   * rank closes.
   */
  void abandon(Workspace workspace) {
    Arrays.fill(staging, null);
    if (hasExportedUndoCopy) {
      workspace.abandonUndoCopy();
    }
  }

  /** Ends a collective, and gives its staging buffers back. */
  void end() {
    for (int peer = 0; isStaging && peer < staging.length; peer++) {
      heap.giveBuffer(staging[peer]);
      staging[peer] = null;
    }
    isStaging = false;
    hasExportedUndoCopy = false;
  }
}
