package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.memory.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.FrameType;

/** A run of bytes on its way from one peer's {@link Outflow} into the output. */
final class Inflow implements Workspace.Source {
  /** Enough to pay for a system call, and little enough for its undo copy to stay in cache. */
  private static final int BORROWED_BYTES_PER_CYCLE = 256 * 1024;

  private final Peers peers;
  private int peer;
  private long offset;
  private long length;
  private long received;
  private long allowed;
  private boolean begun = true;

  /** Where the open loan ends in the flow, and the peer's address of the flow's first byte. */
  private long loanEnd;

  private long loanBase;
  private boolean refusing;
  private int acksOwed;
  private boolean refusalOwed;

  Inflow(Peers peers) {
    this.peers = peers;
  }

  void begin(int peer, long offset, long length) {
    skip();
    this.peer = peer;
    this.offset = offset;
    this.length = length;
    allowed = Outflow.WINDOW_BYTES;
    begun = false;
  }

  /** Makes it a flow that is done. */
  void skip() {
    length = 0;
    received = 0;
    loanEnd = 0;
    refusing = false;
    acksOwed = 0;
    refusalOwed = false;
    begun = true;
  }

  long received() {
    return received;
  }

  boolean isDone() {
    return begun && received == length && acksOwed == 0;
  }

  /** Moves a few bytes, and returns zero if it could not. */
  int doWork(Workspace workspace) {
    int work = 0;
    if (received < loanEnd) {
      work = borrow(workspace);
    } else if (received < length || !begun) {
      // Even while an answer finds no room: the peer may need this link to make some.
      work = takePiece(workspace) + takeLoan();
    }
    return acksOwed > 0 || refusalOwed ? work + answer() : work;
  }

  private int takePiece(Workspace workspace) {
    int piece = (int) Math.min(Outflow.PIECE_BYTES, length - received);
    Frame frame = peers.peek(peer, FrameType.RESULT, piece);
    if (frame == null) {
      return 0;
    }
    workspace.writeOutput(offset + received, frame);
    peers.release(peer);
    received += piece;
    begun = true;
    // Only the acknowledgements that the sender will need, so that none is left unread.
    if (allowed < length && allowed - received <= Outflow.WINDOW_BYTES - Outflow.BYTES_PER_ACK) {
      allowed += Outflow.BYTES_PER_ACK;
      acksOwed++;
    }
    return 1;
  }

  private int takeLoan() {
    Frame frame = received < length ? peers.peek(peer, FrameType.LOAN, Outflow.LOAN_BYTES) : null;
    if (frame == null) {
      return 0;
    }
    long lent = frame.numberAt(1);
    if (!refusing && (lent <= 0 || lent > length - received)) {
      peers
          .lane(peer)
          .fail("a loan of " + lent + " bytes where " + (length - received) + " are due");
      return 0;
    }
    if (!refusing) { // Else it was sent before the refusal came.
      loanBase = frame.numberAt(0) - received;
      loanEnd = received + lent;
    }
    peers.release(peer);
    begun = true;
    return 1;
  }

  private int borrow(Workspace workspace) {
    int bytes = (int) Math.min(BORROWED_BYTES_PER_CYCLE, loanEnd - received);
    if (workspace.fillOutput(offset + received, bytes, this)) {
      received += bytes;
      acksOwed += received == loanEnd ? 1 : 0;
    } else {
      loanEnd = received;
      allowed = received + Outflow.WINDOW_BYTES;
      refusing = true;
      refusalOwed = true;
    }
    return 1;
  }

  @Override
  public boolean read(long outputOffset, Span target) {
    return peers.lane(peer).borrow(loanBase + outputOffset - offset, target);
  }

  private int answer() {
    if (acksOwed > 0) {
      int sent = peers.signal(peer, FrameType.ACK) ? 1 : 0;
      acksOwed -= sent;
      return sent;
    }
    Frame frame = peers.claim(peer, FrameType.REFUSAL, Long.BYTES);
    if (frame == null) {
      return 0;
    }
    frame.number(received);
    peers.commit(peer);
    refusalOwed = false;
    return 1;
  }
}
