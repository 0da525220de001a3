package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.OFFER;
import static io.muster.collectives.CollectiveFrameType.OFFER_ACK;
import static io.muster.collectives.CollectiveFrameType.OFFER_REFUSED;
import static java.util.Objects.requireNonNull;

import io.muster.collectives.Signature.Kind;
import io.muster.core.workspace.UndoCopy;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.SharedBuffer;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * The {@link SharedBuffer}s on which the ranks of one host run a large all-reduce. It allocates
 * this rank's, maps the peers', and gives them to the {@link ChunkChannel}.
 *
 * <p>A rank that works in place must copy its input anyway, to be able to undo. With that copy in a
 * shared buffer, the others reduce straight out of it. A result is written to the shared buffer
 * once, for all to collect. Frames then only say where in the buffer a chunk is.
 *
 * <p>Each rank decides alone whether to have a shared buffer, and makes one in its first staged
 * collective. It <em>offers</em> the buffer ahead of its contributions, and the others answer
 * behind their last chunk. If all could map it, it is used from the next call on. It has the
 * capacity for any tensor up to {@link UndoCopy#MAX_RETAINED_BYTES}, so a new size needs only more
 * pages. Larger tensors get a larger buffer, but only while they recur.
 *
 * <p>Invariant: no undo copy is overwritten while a peer reads it. The next collective starts only
 * when all hold their result, and any other ending starts a new round, with new shared buffers.
 */
final class SharedStaging implements AutoCloseable {
  private enum State {
    /** No staged collective is running. */
    IDLE,
    /** A staged collective has begun, and this rank has yet to make room for it. */
    PREPARING,
    /** This rank has made a new buffer, and has yet to offer it to every peer. */
    OFFERING,
    /** The algorithm runs. Behind it come the answers to this rank's offer. */
    OFFERED,
    /** The algorithm runs, and this rank has offered nothing. */
    RUNNING
  }

  private static final long GRANULE_BYTES = 64 * 1024;

  private final ChunkChannel channel;
  private final int self;

  /** For each peer, this rank too, its shared buffer as mapped here. */
  private final @Nullable SharedBuffer[] buffers;

  /** For each peer, the answer that this rank owes to its offer. */
  private final @Nullable CollectiveFrameType[] owedAnswers;

  private State state = State.IDLE;

  /** The bytes of the current collective's tensor. */
  private long tensorBytes;

  /** The workspace that keeps its undo copies in this rank's buffer. */
  private @Nullable Workspace undoCopyUser;

  /**
   * The smallest buffer that this rank has failed to get. It is zero once a peer has refused one.
   */
  private long deniedBytes = Long.MAX_VALUE;

  /** The collectives since an all-reduce of more than {@link UndoCopy#MAX_RETAINED_BYTES}. */
  private int callsSinceLarge = UndoCopy.RETENTION_CALLS;

  /** Whether the latest such all-reduce came soon after another. */
  private boolean largeRecurs;

  /** The peers that have been offered this rank's new buffer. */
  private int offeredPeers;

  /** The peers that have answered that offer. */
  private int answeredPeers;

  SharedStaging(ChunkChannel channel) {
    this.channel = channel;
    self = channel.self();
    buffers = new SharedBuffer[channel.size()];
    owedAnswers = new CollectiveFrameType[channel.size()];
  }

  /**
   * Is told of every collective, staged or not, so that all ranks give back large buffers that are
   * no longer used at the same one.
   */
  void begin(Signature signature, boolean staged) {
    assert state == State.IDLE : "a collective begins while a staged one is " + state;
    tensorBytes = signature.byteSize();
    if (tensorBytes > UndoCopy.MAX_RETAINED_BYTES && signature.kind() == Kind.ALL_REDUCE) {
      largeRecurs = callsSinceLarge < UndoCopy.RETENTION_CALLS;
      callsSinceLarge = 0;
    } else if (callsSinceLarge < UndoCopy.RETENTION_CALLS
        && ++callsSinceLarge == UndoCopy.RETENTION_CALLS) {
      closeLargerThan(capacityFor(0));
    }
    channel.setStaged(staged);
    if (staged) {
      state = State.PREPARING;
    }
  }

  boolean isIdle() {
    return state == State.IDLE;
  }

  boolean isOffering() {
    return state == State.OFFERING;
  }

  /** Returns the bytes of a buffer that need pages, for an undo copy of this length. */
  private static long bytesFor(long undoBytes) {
    return ChunkChannel.UNDO_OFFSET + Math.ceilDiv(undoBytes, GRANULE_BYTES) * GRANULE_BYTES;
  }

  private static long capacityFor(long undoBytes) {
    return bytesFor(Math.max(undoBytes, UndoCopy.MAX_RETAINED_BYTES));
  }

  /** Makes room in this rank's buffer for the collective, if that is possible and not yet done. */
  void prepare(Workspace workspace) {
    if (state != State.PREPARING) {
      return;
    }
    state = State.RUNNING;
    boolean retained = tensorBytes <= UndoCopy.MAX_RETAINED_BYTES || largeRecurs;
    long bytes = bytesFor(workspace.isInPlace() && retained ? tensorBytes : 0);
    SharedBuffer own = buffers[self];
    if (bytes >= deniedBytes || (own != null && own.committedBytes() >= bytes)) {
      return;
    }
    if (own == null || own.memory().byteSize() < bytes) {
      own = replaceOwn(own, bytes);
    }
    if (own == null || !own.commit(bytes)) {
      deniedBytes = bytes;
      return;
    }
    undoCopyUser = workspace;
    workspace.keepUndoCopiesIn(
        own.memory().asSlice(ChunkChannel.UNDO_OFFSET, bytes - ChunkChannel.UNDO_OFFSET));
  }

  /**
   * Returns a new buffer that is to be offered, or null if there can be none. It frees the old one
   * first, so that the rank never holds both.
   */
  private @Nullable SharedBuffer replaceOwn(@Nullable SharedBuffer old, long bytes) {
    SharedBuffer.Factory factory = channel.lane(channel.around(1)).sharedBufferFactory();
    for (int distance = 2; factory != null && distance < channel.size(); distance++) {
      factory = channel.lane(channel.around(distance)).sharedBufferFactory(); // All must have one.
    }
    if (factory == null || !factory.hasRoom(bytes, old == null ? 0 : old.committedBytes())) {
      return null;
    }
    close(self);
    SharedBuffer own = factory.create(Math.max(bytes, capacityFor(0)));
    buffers[self] = own;
    if (own == null || !own.commit(ChunkChannel.UNDO_OFFSET)) {
      close(self);
      return null;
    }
    state = State.OFFERING;
    offeredPeers = 0;
    answeredPeers = 0;
    return own;
  }

  /** Offers this rank's new buffer to the next peer, and returns zero if there is no room yet. */
  int sendOffer() {
    long id = requireNonNull(buffers[self]).id();
    if (!channel.sendNumber(channel.around(offeredPeers + 1), OFFER, id)) {
      return 0;
    }
    state = ++offeredPeers < channel.size() - 1 ? State.OFFERING : State.OFFERED;
    return 1;
  }

  /**
   * Maps the buffers whose offers stand in the algorithm's way, and returns how many there were.
   */
  int takeOffers() {
    int work = 0;
    for (int distance = 1; distance < channel.size(); distance++) {
      int peer = channel.around(distance);
      Frame offer = channel.hasSent(peer, OFFER) ? channel.peek(peer, OFFER, Long.BYTES) : null;
      if (offer != null) {
        close(peer);
        SharedBuffer.Factory factory = channel.lane(peer).sharedBufferFactory();
        SharedBuffer mapped =
            factory == null ? null : factory.map(offer.number(), capacityFor(tensorBytes));
        buffers[peer] = mapped;
        channel.setSharedBuffer(peer, mapped == null ? MemorySegment.NULL : mapped.memory());
        owedAnswers[peer] = mapped == null ? OFFER_REFUSED : OFFER_ACK;
        channel.release(peer);
        work++;
      }
    }
    return work;
  }

  /**
   * Once the algorithm is done, sends the answers that this rank owes and takes those to its own
   * offer. After the last one, it is idle.
   */
  int exchangeAnswers() {
    int work = 0;
    for (int peer = 0; peer < channel.size(); peer++) {
      CollectiveFrameType answer = owedAnswers[peer];
      if (answer != null && !channel.signal(peer, answer)) {
        return work;
      }
      owedAnswers[peer] = null;
      work += answer != null ? 1 : 0;
    }
    if (state == State.OFFERED) {
      for (; answeredPeers < channel.size() - 1; answeredPeers++, work++) {
        int peer = channel.around(answeredPeers + 1);
        if (channel.takeSignal(peer, OFFER_REFUSED)) {
          deniedBytes = 0;
        } else if (!channel.takeSignal(peer, OFFER_ACK)) {
          return work;
        }
      }
      SharedBuffer own = requireNonNull(buffers[self]);
      own.unlink();
      channel.setSharedBuffer(self, deniedBytes > 0 ? own.memory() : MemorySegment.NULL);
    }
    state = State.IDLE;
    return work + 1;
  }

  private void close(int peer) {
    if (peer == self && undoCopyUser != null) {
      undoCopyUser.keepUndoCopiesIn(MemorySegment.NULL);
      undoCopyUser = null;
    }
    SharedBuffer buffer = buffers[peer];
    if (buffer != null) {
      channel.setSharedBuffer(peer, MemorySegment.NULL);
      buffers[peer] = null;
      buffer.close();
    }
  }

  private void closeLargerThan(long capacity) {
    for (int peer = 0; peer < buffers.length; peer++) {
      SharedBuffer buffer = buffers[peer];
      if (buffer != null && buffer.memory().byteSize() > capacity) {
        close(peer);
      }
    }
  }

  @Override
  public void close() {
    closeLargerThan(-1);
  }
}
