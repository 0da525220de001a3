package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.memory.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.FrameType;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * Carries the pieces of a reduction between ranks: in frames, or on {@link Boards}, and then a
 * frame says only where. The sender chooses, and the receiver takes either.
 */
final class Courier {
  /** The detail of a frame whose payload is an offset on its sender's board. */
  private static final int ON_BOARD = 1;

  private final Peers peers;
  private final Boards boards;
  private final Span slot = new Span();

  /** For each peer, the piece on its board that is being read. */
  private final Span[] windows;

  Courier(Peers peers, Boards boards) {
    this.peers = peers;
    this.boards = boards;
    windows = new Span[peers.size()];
    Arrays.setAll(windows, _ -> new Span());
  }

  /** Sends a piece of the input, or returns false if there is no room yet. */
  boolean contribute(Workspace workspace, int peer, long offset, int length) {
    if (boards.shown() == null || !workspace.isUndoCopyLent()) {
      return peers.send(workspace, peer, FrameType.CONTRIBUTION, offset, length);
    }
    workspace.prepareOutput(offset + length);
    return point(peer, FrameType.CONTRIBUTION, Boards.UNDO_OFFSET + offset, length);
  }

  /** Gets the nth result of this rank's ready to be shared. */
  void post(Workspace workspace, long nth, long offset, int length) {
    MemorySegment board = boards.shown();
    if (board != null) {
      workspace.readOutput(offset, slot.point(board, slotOffset(nth), length));
    }
  }

  /** Sends a result that has been posted, or returns false if there is no room yet. */
  boolean share(Workspace workspace, int peer, long nth, long offset, int length) {
    return boards.shown() == null
        ? peers.send(workspace, peer, FrameType.RESULT, offset, length)
        : point(peer, FrameType.RESULT, slotOffset(nth), length);
  }

  private static long slotOffset(long nth) {
    return nth % Boards.SLOTS * Boards.SLOT_BYTES;
  }

  private boolean point(int peer, FrameType type, long offset, int length) {
    Frame frame = peers.claim(peer, type, Long.BYTES);
    if (frame == null) {
      return false;
    }
    frame.detail(ON_BOARD);
    frame.number(offset);
    peers.commit(peer);
    peers.lane(peer).onLent(length - Long.BYTES);
    return true;
  }

  /** Returns the peer's next piece if it has come, to be read and released. */
  @Nullable Span peek(int peer, FrameType type, int length) {
    Frame frame = peers.peek(peer, type);
    if (frame == null || frame.detail() != ON_BOARD) {
      return peers.ifOfLength(peer, frame, length);
    }
    if (peers.ifOfLength(peer, frame, Long.BYTES) == null) {
      return null;
    }
    MemorySegment board = boards.of(peer);
    long offset = frame.number();
    if (offset < 0 || offset > board.byteSize() - length) {
      peers
          .lane(peer)
          .fail("%s at %d, on a board of %d bytes".formatted(type, offset, board.byteSize()));
      return null;
    }
    return windows[peer].point(board, offset, length);
  }

  void release(int peer) {
    Span window = windows[peer];
    if (window.length() > 0) {
      peers.lane(peer).onBorrowed(window.length() - Long.BYTES);
      window.resize(0);
    }
    peers.release(peer);
  }

  /** Finds every peer's next contribution, or returns false if one has not come. */
  boolean collect(Span[] contributions, int length) {
    for (int distance = 1; distance < peers.size(); distance++) {
      int peer = peers.around(-distance);
      Span piece = peek(peer, FrameType.CONTRIBUTION, length);
      if (piece == null) {
        return false;
      }
      if (contributions[peer] != piece) { // It seldom is another, and a store costs a barrier.
        contributions[peer] = piece;
      }
    }
    return true;
  }

  /** Releases what was collected. */
  void releaseAll() {
    for (int distance = 1; distance < peers.size(); distance++) {
      release(peers.around(-distance));
    }
  }
}
