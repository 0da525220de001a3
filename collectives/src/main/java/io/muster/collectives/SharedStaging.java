package io.muster.collectives;

import static java.util.Objects.requireNonNull;

import io.muster.core.workspace.UndoCopy;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.SharedBuffer;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Runs a large all-reduce among a few ranks of one host on their {@link SharedBuffer}s.
 *
 * <p>A rank that works in place must copy its input anyway, to be able to undo. With that copy on a
 * shared buffer, the others reduce straight out of it. A result is put on the shared buffer once,
 * before the undo copy, for all to collect. Frames then only say where on the shared buffer a chunk
 * is.
 *
 * <p>Each rank decides alone whether to have a shared buffer, and makes one in its first such
 * all-reduce. It <em>offers</em> that ahead of its contributions, and the others <em>answer</em>
 * behind their last chunk. If all could map it, the shared buffer is <em>shown</em> from the next
 * call on. It has the capacity for any tensor up to {@link UndoCopy#MAX_RETAINED_BYTES}, so a new
 * size needs only pages. Larger tensors get a larger shared buffer, but only while they recur.
 *
 * <p>No undo copy is overwritten under a reader. The next collective starts only when all hold
 * their result, and any other ending starts a new round, with new shared buffers.
 */
final class SharedStaging extends Algorithm implements AutoCloseable {
  /**
   * Where the undo copy starts. Before it is room for two windows of results, which {@link
   * ReduceScatterAllGather} shows to be enough.
   */
  static final long UNDO_OFFSET = 2L * Reduction.MAX_WINDOW_BYTES;

  private static final long GRANULE_BYTES = 64 * 1024;

  /** Whether the ranks share a host, and are so few that all hear from each other. */
  private final boolean possible;

  private final @Nullable SharedBuffer[] peerBuffers;

  /** The answer that is owed to each peer's offer. */
  private final @Nullable CollectiveFrameType[] answers;

  private @Nullable SharedBuffer own;
  private @Nullable Workspace undoCopyUser;
  private @Nullable Algorithm reduction;

  /** The fewest bytes of a shared buffer that this rank could not have. */
  private long deniedBytes = Long.MAX_VALUE;

  /** The collectives since an all-reduce that is too large for its shared buffer to be kept. */
  private int callsSinceLarge = UndoCopy.RETENTION_CALLS;

  /** Whether the latest such all-reduce came soon after another. */
  private boolean largeRecurs;

  private boolean accepted;
  private boolean prepared;
  private boolean offering;
  private int offered;
  private int answered;
  private boolean done = true;

  SharedStaging(Peers peers, Plan plan, boolean oneHost) {
    super(peers, plan);
    possible = oneHost && peers.size() > 1 && peers.size() <= CommitBarrier.RADIX;
    peerBuffers = new SharedBuffer[peers.size()];
    answers = new CollectiveFrameType[peers.size()];
  }

  /**
   * Returns whether the collective is one for shared buffers. All ranks answer alike. Every rank
   * must own a chunk, since only then does it read from all its peers, and so see their offers.
   * Anything smaller is as quickly copied through the links.
   */
  boolean suit() {
    return possible
        && plan.kind() == Signature.Kind.ALL_REDUCE
        && plan.byteSize() > (long) peers.size() * ReduceScatterAllGather.MIN_CHUNK_BYTES;
  }

  Algorithm around(Algorithm reduction) {
    this.reduction = reduction;
    return this;
  }

  /**
   * Gives back large shared buffers that are no longer used. All ranks do so at the same
   * collective.
   */
  void onCollective() {
    if (plan.byteSize() > UndoCopy.MAX_RETAINED_BYTES && plan.kind() == Signature.Kind.ALL_REDUCE) {
      largeRecurs = callsSinceLarge < UndoCopy.RETENTION_CALLS;
      callsSinceLarge = 0;
    } else if (callsSinceLarge < UndoCopy.RETENTION_CALLS
        && ++callsSinceLarge == UndoCopy.RETENTION_CALLS) {
      closeAbove(capacityFor(0));
    }
  }

  private static long bytesFor(long undoBytes) {
    return UNDO_OFFSET + Math.ceilDiv(undoBytes, GRANULE_BYTES) * GRANULE_BYTES;
  }

  private static long capacityFor(long undoBytes) {
    return bytesFor(Math.max(undoBytes, UndoCopy.MAX_RETAINED_BYTES));
  }

  /** Returns this rank's shared buffer if the peers can read it in this collective. */
  @Nullable MemorySegment accepted() {
    return accepted && !done ? requireNonNull(own).memory() : null;
  }

  /** Returns a peer's shared buffer, which is empty if it has offered none. */
  MemorySegment of(int peer) {
    SharedBuffer sharedBuffer = peerBuffers[peer];
    return sharedBuffer == null ? MemorySegment.NULL : sharedBuffer.memory();
  }

  @Override
  void begin() {
    requireNonNull(reduction).begin();
    prepared = false;
    done = false;
  }

  @Override
  int doWork(Workspace workspace) {
    if (!prepared) {
      prepare(workspace);
      prepared = true;
    }
    Algorithm running = requireNonNull(reduction);
    if (offering && offered < peers.size() - 1) {
      return offer(peers.around(offered + 1));
    }
    if (running.isDone()) {
      return exchangeAnswers();
    }
    int work = running.doWork(workspace);
    return work > 0 ? work : takeOffers();
  }

  private void prepare(Workspace workspace) {
    boolean keeps = plan.byteSize() <= UndoCopy.MAX_RETAINED_BYTES || largeRecurs;
    long undoBytes = workspace.isInPlace() && keeps ? plan.byteSize() : 0;
    long bytes = bytesFor(undoBytes);
    if (bytes < deniedBytes
        && (own == null || own.committedBytes() < bytes)
        && !grow(undoBytes, workspace)) {
      deniedBytes = bytes;
    }
  }

  /** Makes room on this rank's shared buffer for an undo copy, or returns false if it cannot. */
  private boolean grow(long undoBytes, Workspace workspace) {
    long bytes = bytesFor(undoBytes);
    if ((own == null || own.memory().byteSize() < bytes) && !replaceOwn(undoBytes)) {
      return false;
    }
    if (!requireNonNull(own).commit(bytes)) {
      return false;
    }
    undoCopyUser = workspace;
    workspace.keepUndoCopiesIn(own.memory().asSlice(UNDO_OFFSET, bytes - UNDO_OFFSET));
    return true;
  }

  /** Frees first what the new shared buffer replaces, so that the rank never holds both. */
  private boolean replaceOwn(long undoBytes) {
    SharedBuffer.Factory factory = peers.sharedBufferFactory();
    if (factory == null
        || !factory.hasRoom(bytesFor(undoBytes), own == null ? 0 : own.committedBytes())) {
      return false;
    }
    closeOwn();
    own = factory.create(capacityFor(undoBytes));
    if (own == null || !own.commit(UNDO_OFFSET)) {
      closeOwn();
      return false;
    }
    offering = true;
    offered = 0;
    answered = 0;
    return true;
  }

  private int offer(int peer) {
    if (!peers.sendNumber(peer, CollectiveFrameType.OFFER, requireNonNull(own).id())) {
      return 0;
    }
    offered++;
    return 1;
  }

  private int takeOffers() {
    int work = 0;
    for (int distance = 1; distance < peers.size(); distance++) {
      int peer = peers.around(distance);
      Frame offer =
          peers.hasSent(peer, CollectiveFrameType.OFFER)
              ? peers.peek(peer, CollectiveFrameType.OFFER, Long.BYTES)
              : null;
      if (offer != null) {
        closePeerBuffer(peer);
        SharedBuffer.Factory factory = peers.lane(peer).sharedBufferFactory();
        peerBuffers[peer] =
            factory == null ? null : factory.map(offer.number(), capacityFor(plan.byteSize()));
        answers[peer] =
            peerBuffers[peer] != null
                ? CollectiveFrameType.OFFER_ACK
                : CollectiveFrameType.OFFER_REFUSED;
        peers.release(peer);
        work++;
      }
    }
    return work;
  }

  /** Sends the answers that this rank owes, and then takes those to its own offer. */
  private int exchangeAnswers() {
    int work = 0;
    for (int peer = 0; peer < peers.size(); peer++) {
      CollectiveFrameType answer = answers[peer];
      if (answer != null) {
        if (!peers.signal(peer, answer)) {
          return work;
        }
        answers[peer] = null;
        work++;
      }
    }
    for (; offering && answered < peers.size() - 1; answered++, work++) {
      int peer = peers.around(answered + 1);
      if (peers.takeSignal(peer, CollectiveFrameType.OFFER_REFUSED)) {
        deniedBytes = 0;
      } else if (!peers.takeSignal(peer, CollectiveFrameType.OFFER_ACK)) {
        return work;
      }
    }
    if (offering) {
      requireNonNull(own).unlink();
      offering = false;
      accepted = deniedBytes > 0;
    }
    done = true;
    return work + 1;
  }

  @Override
  boolean isDone() {
    return done;
  }

  private void closeOwn() {
    if (undoCopyUser != null) {
      undoCopyUser.keepUndoCopiesIn(MemorySegment.NULL);
      undoCopyUser = null;
    }
    if (own != null) {
      own.close();
      own = null;
      accepted = false;
    }
  }

  private void closePeerBuffer(int peer) {
    SharedBuffer sharedBuffer = peerBuffers[peer];
    if (sharedBuffer != null) {
      sharedBuffer.close();
      peerBuffers[peer] = null;
    }
  }

  private void closeAbove(long bytes) {
    if (own != null && own.memory().byteSize() > bytes) {
      closeOwn();
    }
    for (int peer = 0; peer < peers.size(); peer++) {
      if (of(peer).byteSize() > bytes) {
        closePeerBuffer(peer);
      }
    }
  }

  @Override
  public void close() {
    closeAbove(-1);
  }
}
