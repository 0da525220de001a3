package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * Carries the chunks of a reduction between ranks. A chunk on the sender's {@link SharedStaging
 * sharedBuffer} takes one frame, which says only where it is. Otherwise it is copied through the
 * link, in as many frames as it needs. The sender chooses, and the receiver takes either.
 *
 * <p>Senders give each peer one frame in turn. A link may hold less than a chunk, and a rank reads
 * only when all its peers have sent, so whole chunks in turn would leave three ranks waiting in a
 * circle.
 */
final class ChunkChannel {
  /** The detail of a frame whose payload is an offset on its sender's shared buffer. */
  private static final int ON_SHARED_BUFFER = 1;

  private final Peers peers;
  private final SharedStaging staging;
  private final Span resultBuffer = new Span();

  /** For each peer, the bytes that are being read. */
  private final Span[] windows;

  /** For each peer, whether those bytes are on its shared buffer. */
  private final boolean[] onSharedBuffer;

  private boolean hasRead;

  ChunkChannel(Peers peers, SharedStaging staging) {
    this.peers = peers;
    this.staging = staging;
    windows = new Span[peers.size()];
    onSharedBuffer = new boolean[peers.size()];
    Arrays.setAll(windows, _ -> new Span());
  }

  /** Returns whether a long chunk is likely to take one frame. All ranks answer alike. */
  boolean suitsLongChunks() {
    return staging.suit();
  }

  /** Returns whether it has read a frame since this was last asked. */
  boolean takeHasRead() {
    boolean read = hasRead;
    hasRead = false;
    return read;
  }

  /** Returns how many frames a contribution of this length takes. */
  int contributionFrames(Workspace workspace, int length) {
    return contributesOnSharedBuffer(workspace) ? 1 : Math.ceilDiv(length, Frame.MAX_PAYLOAD_BYTES);
  }

  /** Returns how many frames a result of this length takes. */
  int resultFrames(int length) {
    return staging.accepted() != null ? 1 : Math.ceilDiv(length, Frame.MAX_PAYLOAD_BYTES);
  }

  private boolean contributesOnSharedBuffer(Workspace workspace) {
    return staging.accepted() != null && workspace.isUndoCopyShared();
  }

  /**
   * Sends one frame of a chunk of the input, if the chunk has that many. If there is no room yet,
   * it returns false and must be repeated.
   */
  boolean contribute(Workspace workspace, int peer, long offset, int length, int frame) {
    if (!contributesOnSharedBuffer(workspace)) {
      return copy(workspace, peer, CollectiveFrameType.CONTRIBUTION, offset, length, frame);
    }
    workspace.saveForPeers(offset + length);
    return point(
        peer, CollectiveFrameType.CONTRIBUTION, SharedStaging.UNDO_OFFSET + offset, length);
  }

  /**
   * Returns room for a result on this rank's shared buffer, or null if results are copied instead.
   */
  @Nullable Span resultRoom(long sharedBufferOffset, int length) {
    MemorySegment sharedBuffer = staging.accepted();
    return sharedBuffer == null
        ? null
        : resultBuffer.point(sharedBuffer, sharedBufferOffset, length);
  }

  /**
   * Sends a frame of a result, as {@link #contribute} does. It is in the output, and in its room.
   */
  boolean share(
      Workspace workspace, int peer, long sharedBufferOffset, long offset, int length, int frame) {
    return staging.accepted() == null
        ? copy(workspace, peer, CollectiveFrameType.RESULT, offset, length, frame)
        : point(peer, CollectiveFrameType.RESULT, sharedBufferOffset, length);
  }

  /** An empty chunk takes one frame. */
  private boolean copy(
      Workspace workspace, int peer, CollectiveFrameType type, long offset, int length, int frame) {
    int sent = frame * Frame.MAX_PAYLOAD_BYTES;
    return (frame > 0 && sent >= length)
        || peers.send(
            workspace, peer, type, offset + sent, Math.min(length - sent, Frame.MAX_PAYLOAD_BYTES));
  }

  private boolean point(int peer, CollectiveFrameType type, long offset, int length) {
    Frame frame = peers.claim(peer, type, Long.BYTES);
    if (frame == null) {
      return false;
    }
    frame.detail(ON_SHARED_BUFFER);
    frame.number(offset);
    peers.commit(peer);
    peers.lane(peer).onExported(length - Long.BYTES);
    return true;
  }

  /**
   * Returns the next bytes of a peer's chunk if they have come, to be read and released.
   *
   * @param done how much of the chunk has been released
   */
  @Nullable Span peek(int peer, CollectiveFrameType type, int length, int done) {
    Frame frame = peers.peek(peer, type);
    if (frame == null) {
      return null;
    }
    int rest = length - done;
    onSharedBuffer[peer] = frame.detail() == ON_SHARED_BUFFER;
    int expected = onSharedBuffer[peer] ? Long.BYTES : Math.min(rest, Frame.MAX_PAYLOAD_BYTES);
    if (peers.ifOfLength(peer, frame, expected) == null) {
      return null;
    }
    if (!onSharedBuffer[peer]) {
      return windows[peer].point(frame.segment(), frame.offset(), expected);
    }
    MemorySegment sharedBuffer = staging.of(peer);
    long offset = frame.number();
    if (offset < 0 || offset > sharedBuffer.byteSize() - length) {
      peers
          .lane(peer)
          .fail(
              "%s at %d, on a shared buffer of %d bytes"
                  .formatted(type, offset, sharedBuffer.byteSize()));
      return null;
    }
    return windows[peer].point(sharedBuffer, offset + done, rest);
  }

  /** Notes that the first of the peeked bytes have been read. */
  void release(int peer, int bytes) {
    boolean whole = bytes == windows[peer].length();
    if (onSharedBuffer[peer]) {
      peers.lane(peer).onRemoteRead(whole ? bytes - Long.BYTES : bytes);
    }
    if (whole) {
      peers.release(peer);
      hasRead = true;
    }
  }

  /**
   * Finds the next bytes of every peer's contribution. Returns how many have come from all, or -1
   * if one has not come.
   */
  int collect(Span[] contributions, int length, int done) {
    int bytes = length - done;
    for (int distance = 1; distance < peers.size(); distance++) {
      int peer = peers.around(-distance);
      Span chunk = peek(peer, CollectiveFrameType.CONTRIBUTION, length, done);
      if (chunk == null) {
        return -1;
      }
      // Skip the write if unchanged: storing a reference runs the GC's write barrier.
      if (contributions[peer] != chunk) {
        contributions[peer] = chunk;
      }
      bytes = Math.min(bytes, chunk.length());
    }
    return bytes;
  }

  /** Releases what was collected. */
  void releaseAll(int bytes) {
    for (int distance = 1; distance < peers.size(); distance++) {
      release(peers.around(-distance), bytes);
    }
  }
}
