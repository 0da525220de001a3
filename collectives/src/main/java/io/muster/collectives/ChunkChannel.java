package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.CONTRIBUTION;
import static io.muster.collectives.CollectiveFrameType.RESULT;

import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * All that an algorithm sends to its <em>peers</em> and receives from them. Peers are the members,
 * this rank too, numbered from zero without gaps.
 *
 * <p>It stamps every frame with the current collective, and shows an algorithm only frames of that
 * collective: it drops those of earlier ones, and leaves those of later ones in their lane. No
 * method blocks. One that returns null or false must be called again later.
 *
 * <p>Reductions exchange <em>chunks</em>, which may be longer than a frame. A chunk in the sender's
 * shared buffer (see {@link SharedStaging}) goes by reference: it takes one frame, which says only
 * where it is. Any other chunk is copied through the link, in as many frames as it needs. The
 * sender chooses, and the receiver takes either.
 */
final class ChunkChannel {
  /**
   * How many chunks a reduction sends, or reduces, at a time. They share a fence or a system call.
   */
  static final int BURST = 4;

  /**
   * A <em>window</em> is how many chunks a rank may send a peer beyond those that it has reduced.
   */
  static final int MAX_WINDOW = 16;

  /** The chunks of a window together are no longer than this. */
  static final int MAX_WINDOW_BYTES = MAX_WINDOW * Frame.MAX_PAYLOAD_BYTES;

  /**
   * Where in a shared buffer the undo copy starts. Before it is room for two windows of results,
   * which {@link ReduceScatterAllGather} shows to be enough.
   */
  static final long UNDO_OFFSET = 2L * MAX_WINDOW_BYTES;

  /** The longest chunk of a staged collective. Each chunk is a trip through cold Java code. */
  static final int MAX_STAGED_CHUNK_BYTES = 8 * Frame.MAX_PAYLOAD_BYTES;

  /** Stands for no chunk, or for no offset in a shared buffer. */
  static final int NONE = -1;

  /** The detail of a frame whose payload is an offset in its sender's shared buffer. */
  private static final int BY_REFERENCE = 1;

  /** One chunk for each peer, and how far {@link #send(Workspace, Batch)} has got with them. */
  static final class Batch {
    private final CollectiveFrameType type;

    /** For each peer, where its chunk starts in the input or, if it is a result, in the output. */
    private final long[] offsets;

    /** For each peer, the length of its chunk, or {@link #NONE}. */
    private final int[] lengths;

    /** Where in this rank's shared buffer a result is. */
    private long resultOffset;

    /** The length of the longest chunk, or {@link #NONE} if the batch is empty. */
    private int longest = NONE;

    /** How much of its chunk every peer has been sent. */
    private int sentBytes;

    /** How many peers have been sent the frame that follows those bytes. */
    private int sentPeers;

    Batch(CollectiveFrameType type, int peers) {
      this.type = type;
      offsets = new long[peers];
      lengths = new int[peers];
    }

    /** Sets a peer's chunk. A batch is filled for every peer before it is sent. */
    void put(int peer, long offset, int length) {
      offsets[peer] = offset;
      lengths[peer] = length;
      longest = Math.max(longest, Math.max(0, length));
    }

    /** Sets the same result for every peer. */
    void putResult(long offset, int length, long resultOffset) {
      Arrays.fill(offsets, offset);
      Arrays.fill(lengths, length);
      longest = length;
      this.resultOffset = resultOffset;
    }

    /** Returns whether it has been sent whole, or not been filled. */
    boolean isEmpty() {
      return longest == NONE;
    }

    int sentBytes() {
      return sentBytes;
    }
  }

  private final Lane[] lanes;
  private final int self;
  private final int round;

  /** For each peer, what {@link #salt} has added to the fingerprint. */
  private final long[] salts;

  /** For each peer, its shared buffer as mapped here, or {@link MemorySegment#NULL}. */
  private final MemorySegment[] sharedBuffers;

  /** For each peer, the bytes of its chunk that were last peeked. */
  private final Span[] peeked;

  /** For each peer, whether those bytes are in its shared buffer. */
  private final boolean[] peekedByReference;

  /** Points at the place in this rank's shared buffer that gets a copy of a result. */
  private final Span mirror = new Span();

  private int sequence;
  private long fingerprint;

  /** Whether any of {@link #salts} is set. */
  private boolean salted;

  /** Whether the current collective uses shared buffers. */
  private boolean staged;

  private boolean mismatched;
  private int awaitedPeer;

  /** How much {@link #reduce} has done of the chunk that it is working on. */
  private int reducedBytes;

  /** Whether a frame of a chunk has been read since {@link #takeProgress}. */
  private boolean progressed;

  /** Creates a channel. The lane at {@code self} is never used. */
  ChunkChannel(List<Lane> lanes, int self, int round) {
    this.lanes = lanes.toArray(new Lane[0]);
    this.self = self;
    this.round = round;
    salts = new long[lanes.size()];
    sharedBuffers = new MemorySegment[lanes.size()];
    peeked = new Span[lanes.size()];
    peekedByReference = new boolean[lanes.size()];
    Arrays.fill(sharedBuffers, MemorySegment.NULL);
    Arrays.setAll(peeked, _ -> new Span());
  }

  // ---- The peers

  int size() {
    return lanes.length;
  }

  int self() {
    return self;
  }

  Lane lane(int peer) {
    return lanes[peer];
  }

  /** Returns the peer {@code distance} places on, in a circle. A negative distance goes back. */
  int around(int distance) {
    int peer = self + distance;
    return peer < 0 ? peer + lanes.length : peer >= lanes.length ? peer - lanes.length : peer;
  }

  // ---- The current collective

  /** Moves on to another collective. */
  void advanceTo(long sequence, long fingerprint) {
    this.sequence = (int) sequence;
    this.fingerprint = fingerprint;
    mismatched = false;
    awaitedPeer = self;
    if (salted) {
      salted = false;
      Arrays.fill(salts, 0);
    }
  }

  /**
   * Adds something that this rank and one peer must agree on to the fingerprint of their frames.
   */
  void salt(int peer, long salt) {
    salts[peer] = salt;
    salted |= salt != 0;
  }

  /** Returns whether a peer has sent a frame of a different call. */
  boolean sawMismatch() {
    return mismatched;
  }

  /** Returns the peer that was last found not ready, or this rank if none was. */
  int awaitedPeer() {
    return awaitedPeer;
  }

  // ---- Sending frames

  /** Returns a frame to fill and {@link #commit}, or null if there is no room yet. */
  @Nullable Frame claim(int peer, CollectiveFrameType type, int length) {
    assert peer != self : "a rank sends " + type + " to itself";
    Frame frame =
        lanes[peer].claimPulled(type.ordinal(), length, round, sequence, fingerprint + salts[peer]);
    if (frame == null) {
      awaitedPeer = peer;
    }
    return frame;
  }

  void commit(int peer) {
    lanes[peer].commit();
  }

  /** Sends a frame without a payload, or returns false if there is no room yet. */
  boolean signal(int peer, CollectiveFrameType type) {
    boolean claimed = claim(peer, type, 0) != null;
    if (claimed) {
      commit(peer);
    }
    return claimed;
  }

  /** Sends a frame that is one number, or returns false if there is no room yet. */
  boolean sendNumber(int peer, CollectiveFrameType type, long number) {
    Frame frame = claim(peer, type, Long.BYTES);
    if (frame != null) {
      frame.number(number);
      commit(peer);
    }
    return frame != null;
  }

  /**
   * Sends one frame, which is a contribution from the input or a result from the output. Returns
   * false if there is no room yet.
   */
  boolean sendBytes(
      Workspace workspace, int peer, CollectiveFrameType type, long offset, int length) {
    Frame frame = claim(peer, type, length);
    if (frame == null) {
      return false;
    }
    if (type == RESULT) {
      workspace.readOutput(offset, frame);
    } else if (length > 0) {
      workspace.readInput(offset, frame);
    }
    commit(peer);
    return true;
  }

  // ---- Receiving frames

  /** Returns whether the peer's next frame is of a type, without counting that peer as awaited. */
  boolean hasSent(int peer, CollectiveFrameType type) {
    Frame frame = current(peer);
    return frame != null && frame.type() == type.ordinal();
  }

  /** Returns the peer's next frame if it has come and is of this type, to be read and released. */
  @Nullable Frame peek(int peer, CollectiveFrameType type) {
    Frame frame = current(peer);
    if (frame == null || frame.type() != type.ordinal()) {
      awaitedPeer = peer;
      return null;
    }
    return frame;
  }

  /** Returns the peer's next frame if it has come and is of this type. It must have this length. */
  @Nullable Frame peek(int peer, CollectiveFrameType type, int length) {
    Frame frame = peek(peer, type);
    return frame != null && checkLength(peer, frame, length) ? frame : null;
  }

  /** Fails the link, and returns false, if a frame has another length. */
  private boolean checkLength(int peer, Frame frame, int length) {
    if (frame.length() != length) {
      lanes[peer].fail(
          "%s with %d bytes, not %d"
              .formatted(CollectiveFrameType.of(frame), frame.length(), length));
      return false;
    }
    return true;
  }

  void release(int peer) {
    lanes[peer].release();
  }

  /** Consumes a frame without a payload, or returns false if it has not come. */
  boolean takeSignal(int peer, CollectiveFrameType type) {
    boolean came = peek(peer, type, 0) != null;
    if (came) {
      release(peer);
    }
    return came;
  }

  /** Returns the peer's next frame of this collective, having dropped those of earlier ones. */
  private @Nullable Frame current(int peer) {
    for (Frame frame; (frame = lanes[peer].peek()) != null; lanes[peer].release()) {
      int age = frame.round() != round ? round - frame.round() : sequence - frame.sequence();
      if (age < 0) {
        return null;
      } else if (age == 0 && CollectiveFrameType.of(frame) == null) {
        lanes[peer].fail("unknown frame type " + frame.type());
        return null;
      } else if (age == 0) {
        mismatched |= frame.key() != fingerprint + salts[peer];
        return mismatched ? null : frame;
      }
    }
    return null;
  }

  // ---- Shared buffers, chunk sizes and windows

  /** Says whether the current collective uses shared buffers. All ranks say the same. */
  void setStaged(boolean staged) {
    this.staged = staged;
  }

  /** Sets a peer's shared buffer. This rank's own is set only once all peers have mapped it. */
  void setSharedBuffer(int peer, MemorySegment memory) {
    sharedBuffers[peer] = memory;
  }

  private boolean hasSharedBuffer() {
    return staged && sharedBuffers[self] != MemorySegment.NULL;
  }

  int maxChunkBytes() {
    return staged ? MAX_STAGED_CHUNK_BYTES : Frame.MAX_PAYLOAD_BYTES;
  }

  /** Returns the widest window that any rank may have for these chunks. */
  static int maxWindow(Chunks chunks) {
    return Math.min(MAX_WINDOW, MAX_WINDOW_BYTES / chunks.chunkBytes());
  }

  /** Returns this rank's window. It is the widest if frames take long to reach some peer. */
  int window(Chunks chunks, int withinHost) {
    for (int peer = 0; chunks.count() > 1 && peer < lanes.length; peer++) {
      if (lanes[peer].isHighLatency()) {
        return maxWindow(chunks);
      }
    }
    return Math.min(withinHost, maxWindow(chunks));
  }

  // ---- Sending chunks

  /**
   * Sends as much of a batch as there is room for, and returns zero if that was nothing. An empty
   * chunk takes one frame.
   *
   * <p>Each peer gets one frame in turn. A link may hold less than a chunk, and a rank reads only
   * when all its peers have sent, so whole chunks in turn would leave three ranks waiting in a
   * circle.
   */
  int send(Workspace workspace, Batch batch) {
    assert !batch.isEmpty() : "a batch is sent that was not filled";
    boolean byReference =
        hasSharedBuffer() && (batch.type == RESULT || workspace.isUndoCopyShared());
    int frameBytes = byReference ? MAX_STAGED_CHUNK_BYTES : Frame.MAX_PAYLOAD_BYTES;
    int work = 0;
    do {
      for (; batch.sentPeers < size() - 1; batch.sentPeers++, work++) {
        int peer = around(batch.sentPeers + 1);
        long offset = batch.offsets[peer] + batch.sentBytes;
        int length = Math.min(batch.lengths[peer] - batch.sentBytes, frameBytes);
        boolean hasFrame = length > 0 || (length == 0 && batch.sentBytes == 0);
        if (hasFrame
            && !(byReference
                ? sendReference(workspace, peer, batch)
                : sendBytes(workspace, peer, batch.type, offset, length))) {
          return work;
        }
      }
      batch.sentPeers = 0;
      batch.sentBytes += frameBytes;
    } while (batch.sentBytes < batch.longest);
    batch.longest = NONE;
    batch.sentBytes = 0;
    return work + 1;
  }

  /**
   * A result is in the shared buffer already. A contribution gets there as part of the undo copy.
   */
  private boolean sendReference(Workspace workspace, int peer, Batch batch) {
    if (batch.type == CONTRIBUTION) {
      workspace.saveForPeers(batch.offsets[peer] + batch.lengths[peer]);
    }
    Frame frame = claim(peer, batch.type, Long.BYTES);
    if (frame == null) {
      return false;
    }
    frame.detail(BY_REFERENCE);
    frame.number(batch.type == RESULT ? batch.resultOffset : UNDO_OFFSET + batch.offsets[peer]);
    commit(peer);
    lanes[peer].onExported(batch.lengths[peer] - Long.BYTES);
    return true;
  }

  // ---- Receiving chunks

  /**
   * Returns the next bytes of a peer's chunk if they have come, to be read and then given to {@link
   * #releaseChunk}.
   *
   * @param done how much of the chunk has been released
   */
  @Nullable Span peekChunk(int peer, CollectiveFrameType type, int length, int done) {
    Frame frame = peek(peer, type);
    if (frame == null) {
      return null;
    }
    boolean byReference = frame.detail() == BY_REFERENCE;
    peekedByReference[peer] = byReference;
    if (!checkLength(
        peer, frame, byReference ? Long.BYTES : Math.min(length - done, Frame.MAX_PAYLOAD_BYTES))) {
      return null;
    } else if (!byReference) {
      return peeked[peer].point(frame.segment(), frame.offset(), frame.length());
    }
    long offset = frame.number();
    long capacity = sharedBuffers[peer].byteSize();
    if (offset < 0 || offset > capacity - length) {
      lanes[peer].fail(
          "%s at %d, on a shared buffer of %d bytes".formatted(type, offset, capacity));
      return null;
    }
    return peeked[peer].point(sharedBuffers[peer], offset + done, length - done);
  }

  /** Notes that the first {@code bytes} of the peeked bytes have been read. */
  void releaseChunk(int peer, int bytes) {
    boolean whole = bytes == peeked[peer].length();
    assert whole || peekedByReference[peer] : "a copied frame is read in part";
    if (peekedByReference[peer]) {
      lanes[peer].onRemoteRead(whole ? bytes - Long.BYTES : bytes);
    }
    if (whole) {
      release(peer);
      progressed = true;
    }
  }

  /** Returns 1 if a frame of a chunk was read since the last call, since even a part is work. */
  int takeProgress() {
    int work = progressed ? 1 : 0;
    progressed = false;
    return work;
  }

  /**
   * Peeks at the next bytes of every peer's contribution, which {@link #contributions} then has.
   * Returns how many bytes have come from all, or -1 if a peer's have not come.
   */
  int peekContributions(int length, int done) {
    int bytes = length - done;
    for (int distance = 1; distance < size(); distance++) {
      Span chunk = peekChunk(around(-distance), CONTRIBUTION, length, done);
      if (chunk == null) {
        return -1;
      }
      bytes = Math.min(bytes, chunk.length());
    }
    return bytes;
  }

  /**
   * Returns the operands of a reduction, by peer. This rank's is left for the workspace to fill.
   */
  Span[] contributions() {
    return peeked;
  }

  void releaseContributions(int bytes) {
    for (int distance = 1; distance < size(); distance++) {
      releaseChunk(around(-distance), bytes);
    }
  }

  /**
   * Reduces as much of a chunk into the output as has come from all peers, straight out of their
   * links or shared buffers. Returns whether the chunk is complete.
   *
   * @param limit how much of the chunk may be overwritten yet, in whole frames
   * @param resultOffset where in this rank's shared buffer, if it has one, the result goes too; or
   *     {@link #NONE}
   */
  boolean reduce(
      Workspace workspace,
      long inputOffset,
      long outputOffset,
      int length,
      int limit,
      long resultOffset) {
    assert resultOffset + length <= UNDO_OFFSET : "a result would overwrite the undo copy";
    for (int come;
        reducedBytes < limit && (come = peekContributions(length, reducedBytes)) >= 0; ) {
      int done = reducedBytes;
      int bytes = Math.min(come, limit - done);
      Span copy =
          resultOffset != NONE && hasSharedBuffer()
              ? mirror.point(sharedBuffers[self], resultOffset + done, bytes)
              : null;
      workspace.reduce(inputOffset + done, outputOffset + done, bytes, peeked, self, copy, true);
      releaseContributions(bytes);
      if (done + bytes == length) {
        reducedBytes = 0;
        return true;
      }
      reducedBytes += bytes;
    }
    return false;
  }
}
