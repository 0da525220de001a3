package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.CONTRIBUTION;
import static io.muster.collectives.CollectiveFrameType.RELEASE;
import static io.muster.collectives.CollectiveFrameType.RESULT;

import io.muster.collectives.ChunkReferences.Place;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.MappedHeaps;
import io.muster.transport.RemoteKey;
import io.muster.transport.chunk.TransferOptions;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * All that an algorithm sends to its <em>peers</em> and receives from them. Peers are the members,
 * this rank too, numbered from zero without gaps.
 *
 * <p>It stamps every frame with the current collective, and shows an algorithm only frames of that
 * collective: it drops those of earlier ones, and leaves those of later ones in their lane. No
 * method blocks. One that returns null or false must be called again later.
 *
 * <p>Reductions exchange <em>chunks</em>, which may be longer than a frame. A chunk that the peer
 * can read where it lies {@linkplain ChunkReferences goes by reference}: it takes one frame, which
 * holds only a key. Any other chunk is copied through the link, in as many frames as it needs. The
 * sender chooses, and the receiver takes either. Collectives that only copy use {@link
 * PeerTransfers} instead.
 */
final class ChunkChannel {
  /**
   * How many chunks a reduction sends, or reduces, at a time. They share a fence or a system call.
   */
  static final int BURST = 4;

  /** The chunks of a window together are no longer than this. */
  static final int MAX_WINDOW_BYTES = TransferOptions.COLLECTIVE_WINDOW_BYTES;

  /**
   * A <em>window</em> is how many chunks a rank may send a peer beyond those that it has reduced.
   */
  static final int MAX_WINDOW = MAX_WINDOW_BYTES / Frame.MAX_PAYLOAD_BYTES;

  /** The longest chunk of a staged collective. Each chunk is a trip through cold Java code. */
  static final int MAX_STAGED_CHUNK_BYTES = 8 * Frame.MAX_PAYLOAD_BYTES;

  /** Stands for no chunk, or for no offset in a staging buffer. */
  static final int NONE = -1;

  /** One chunk for each peer, and how far {@link #send(Workspace, Batch)} has got with them. */
  static final class Batch {
    private final CollectiveFrameType type;

    /** For each peer, where its chunk starts in the input or, if it is a result, in the output. */
    private final long[] offsets;

    /** For each peer, the length of its chunk, or {@link #NONE}. */
    private final int[] lengths;

    /** Where in their staging buffers the chunks go. */
    private long stagingOffset;

    private boolean isEmpty = true;

    /** How much of its chunk every peer has been sent. */
    private int sentBytes;

    /** How many peers have been sent the frame that follows those bytes. */
    private int sentPeers;

    Batch(CollectiveFrameType type, int peers) {
      this.type = type;
      offsets = new long[peers];
      lengths = new int[peers];
    }

    /** Starts to fill it, for every peer, with the chunks of a stripe. */
    void begin(Chunks chunks, long stripe) {
      stagingOffset = stagingOffset(chunks, stripe);
      isEmpty = false;
    }

    void put(int peer, long offset, int length) {
      offsets[peer] = offset;
      lengths[peer] = length;
    }

    /** Sets the same chunk for every peer. */
    void putAll(long offset, int length) {
      Arrays.fill(offsets, offset);
      Arrays.fill(lengths, length);
    }

    /** Returns whether it has been sent whole, or not been filled. */
    boolean isEmpty() {
      return isEmpty;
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

  final ChunkReferences references;

  /** For each peer, its transfers, once a collective has needed them. */
  private final @Nullable PeerTransfers[] transfers;

  /** For each peer, the bytes of its chunk that were last peeked. */
  private final Span[] peeked;

  /**
   * For each peer, the length of the key in the frame that was last peeked, or zero if that holds
   * the bytes.
   */
  private final int[] peekedKeyBytes;

  /** Points at the place in a staging buffer that gets a copy of a result. */
  private final Span mirror = new Span();

  private int sequence;
  private long fingerprint;

  /** Whether any of {@link #salts} is set. */
  private boolean salted;

  /** Whether the current collective has the long chunks of a staged one. */
  private boolean staged;

  /** The most bytes of a chunk that a frame holds. They are whole elements. */
  private int frameBytes = Frame.MAX_PAYLOAD_BYTES;

  /** How many of the first peers send this rank their contributions. */
  private int contributors;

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
    references = new ChunkReferences(this.lanes, self);
    transfers = new PeerTransfers[lanes.size()];
    peeked = new Span[lanes.size()];
    peekedKeyBytes = new int[lanes.size()];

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

  /**
   * Returns the transfers with a peer, for collectives on the host. All calls give the same
   * workspace.
   */
  PeerTransfers transfers(int peer, Workspace workspace) {
    PeerTransfers own = transfers[peer];
    if (own == null) {
      own =
          new PeerTransfers(
              this,
              peer,
              TransferOptions.ofCollectives(size()),
              workspace.heap(),
              workspace::prepareOutput);
      transfers[peer] = own;
    }
    return own;
  }

  /** Gives back the staging buffers of a collective that will not be finished. */
  void close() {
    references.end();
    Stream.of(transfers).filter(Objects::nonNull).forEach(PeerTransfers::close);
  }

  // ---- The current collective

  /** Moves on to another collective. */
  void advanceTo(long sequence, long fingerprint) {
    this.sequence = (int) sequence;
    this.fingerprint = fingerprint;
    mismatched = false;
    awaitedPeer = self;
    frameBytes = Frame.MAX_PAYLOAD_BYTES;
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

  // ---- Chunk sizes and windows

  /** Sets the chunks of the current collective. All ranks say the same of whether it is staged. */
  void setChunks(Plan plan, boolean staged) {
    this.staged = staged;
    frameBytes = Frame.MAX_PAYLOAD_BYTES - Frame.MAX_PAYLOAD_BYTES % plan.granuleBytes();
  }

  /** Has reductions wait for only so many of the first peers, as a scan's do. */
  void limitContributors(int count) {
    contributors = count;
  }

  int maxChunkBytes() {
    return staged ? MAX_STAGED_CHUNK_BYTES : frameBytes;
  }

  /** Returns the widest window that any rank may have for these chunks. */
  static int maxWindow(Chunks chunks) {
    return Math.min(MAX_WINDOW, MAX_WINDOW_BYTES / chunks.chunkBytes());
  }

  /** Returns where in a staging buffer the chunk of a stripe goes. */
  static long stagingOffset(Chunks chunks, long stripe) {
    return stripe % (2L * maxWindow(chunks)) * chunks.chunkBytes();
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
    int work = 0;
    do {
      for (; batch.sentPeers < size() - 1; batch.sentPeers++, work++) {
        int peer = around(batch.sentPeers + 1);
        if (batch.lengths[peer] != NONE && !sendNextFrame(workspace, peer, batch)) {
          return work;
        }
      }
      batch.sentPeers = 0;
      batch.sentBytes += frameBytes;
      batch.isEmpty = true;
      for (int peer = 0; peer < size(); peer++) {
        batch.isEmpty &= peer == self || batch.lengths[peer] == NONE;
      }
    } while (!batch.isEmpty);
    batch.sentBytes = 0;
    return work + 1;
  }

  private boolean sendNextFrame(Workspace workspace, int peer, Batch batch) {
    int left = batch.lengths[peer] - batch.sentBytes;
    long offset = batch.offsets[peer] + batch.sentBytes;
    Place place =
        batch.sentBytes > 0 ? Place.NONE : references.placeOf(workspace, peer, batch.type, left);
    int length = place == Place.NONE ? Math.min(left, frameBytes) : left;
    boolean sent = send(place, workspace, peer, batch.type, offset, length, batch.stagingOffset);
    if (sent && length == left) {
      batch.lengths[peer] = NONE;
    }
    return sent;
  }

  /**
   * Sends a chunk of a collective that is not staged, and so fits a frame. Returns false if there
   * is no room yet.
   */
  boolean sendChunk(
      Workspace workspace, int peer, CollectiveFrameType type, long offset, int length) {
    return send(
        references.placeOf(workspace, peer, type, length),
        workspace,
        peer,
        type,
        offset,
        length,
        NONE);
  }

  private boolean send(
      Place place,
      Workspace workspace,
      int peer,
      CollectiveFrameType type,
      long offset,
      int length,
      long stagingOffset) {
    if (place == Place.NONE) {
      return sendBytes(workspace, peer, type, offset, length);
    }
    Frame frame = claim(peer, type, MappedHeaps.KEY_BYTES);
    if (frame == null) {
      return false;
    }
    RemoteKey key = references.export(place, workspace, peer, type, offset, length, stagingOffset);
    frame.detail(place.ordinal());
    key.writeTo(frame);
    commit(peer);
    lanes[peer].countSent(length - key.payloadBytes());
    return true;
  }

  /** Returns whether a rank has been referred to another's tensor, and has yet to release it. */
  boolean needsReleases() {
    return !references.owedReleases.isEmpty() || !references.awaitedReleases.isEmpty();
  }

  /**
   * Once the algorithm is done, releases the peers' tensors, and takes their releases. Returns the
   * work done.
   */
  int exchangeReleases(Workspace workspace) {
    int work = 0;
    for (int peer;
        (peer = references.owedReleases.nextSetBit(0)) >= 0 && signal(peer, RELEASE);
        work++) {
      references.owedReleases.clear(peer);
    }
    for (int peer;
        (peer = references.awaitedReleases.nextSetBit(0)) >= 0 && takeSignal(peer, RELEASE);
        work++) {
      references.awaitedReleases.clear(peer);
      workspace.input().checkAlive();
      workspace.output().checkAlive();
    }
    return work;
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
    Span chunk = peeked[peer];
    if (frame.detail() == Place.NONE.ordinal()) {
      peekedKeyBytes[peer] = 0;
      return checkLength(peer, frame, Math.min(length - done, frameBytes))
          ? chunk.pointInto(frame, 0, frame.length())
          : null;
    }
    peekedKeyBytes[peer] = frame.length();
    return references.resolve(peer, frame, length, chunk)
        ? chunk.pointInto(chunk, done, length - done)
        : null;
  }

  /** Notes that the first {@code bytes} of the peeked bytes have been read. */
  void releaseChunk(int peer, int bytes) {
    boolean whole = bytes == peeked[peer].length();
    assert whole || peekedKeyBytes[peer] > 0 : "a copied frame is read in part";
    if (peekedKeyBytes[peer] > 0) {
      lanes[peer].countReceived(whole ? bytes - peekedKeyBytes[peer] : bytes);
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
      int peer = around(-distance);
      if (peer < contributors) {
        Span chunk = peekChunk(peer, CONTRIBUTION, length, done);
        if (chunk == null) {
          return -1;
        }
        bytes = Math.min(bytes, chunk.length());
      }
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
      if (around(-distance) < contributors) {
        releaseChunk(around(-distance), bytes);
      }
    }
  }

  /**
   * Reduces as much of a chunk into the output as has come from all peers, straight out of their
   * links or shared heaps. Returns whether the chunk is complete.
   *
   * @param limit how much of the chunk may be overwritten yet, in whole frames
   * @param resultOffset where in the buffer for results, if there is one, the result goes too; or
   *     {@link #NONE}
   */
  boolean reduce(
      Workspace workspace,
      long inputOffset,
      long outputOffset,
      int length,
      int limit,
      long resultOffset) {
    HostMemory results = resultOffset == NONE ? null : references.resultBuffer();
    for (int come;
        reducedBytes < limit && (come = peekContributions(length, reducedBytes)) >= 0; ) {
      int done = reducedBytes;
      int bytes = Math.min(come, limit - done);
      Span copy = results == null ? null : results.pointAt(resultOffset + done, bytes, mirror);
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
