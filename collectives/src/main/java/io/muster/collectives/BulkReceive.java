package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;

/** A run of bytes on its way from one peer's {@link BulkSend} into the output. */
final class BulkReceive implements Workspace.Source {
  /** Enough to pay for a system call, and little enough not to keep other peers waiting. */
  private static final int REMOTE_READ_BYTES_PER_CYCLE = 256 * 1024;

  private final Peers peers;
  private int peer;
  private long offset;
  private long length;
  private long received;
  private long allowed;
  private boolean begun = true;

  /** While a loan is being read: the peer's address of the flow's first byte. */
  private long remoteAddress;

  private boolean readingRemotely;
  private int acksOwed;
  private CollectiveFrameType ackType = CollectiveFrameType.WINDOW_ACK;
  private boolean refusalOwed;

  BulkReceive(Peers peers) {
    this.peers = peers;
  }

  void begin(int peer, long offset, long length) {
    skip();
    this.peer = peer;
    this.offset = offset;
    this.length = length;
    allowed = BulkSend.WINDOW_BYTES;
    begun = false;
  }

  /** Makes it a flow that is done. */
  void skip() {
    length = 0;
    received = 0;
    readingRemotely = false;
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
    if (readingRemotely) {
      work = readRemote(workspace);
    } else if (received < length || !begun) {
      // Even while an answer finds no room: the peer may need this link to make some.
      work = takeChunk(workspace) + takeExport();
    }
    return acksOwed > 0 || refusalOwed ? work + answer() : work;
  }

  private int takeChunk(Workspace workspace) {
    int chunk = (int) Math.min(BulkSend.CHUNK_BYTES, length - received);
    Frame frame = peers.peek(peer, CollectiveFrameType.RESULT, chunk);
    if (frame == null) {
      return 0;
    }
    workspace.writeOutput(offset + received, frame);
    peers.release(peer);
    received += chunk;
    begun = true;
    // Only the acknowledgements that the sender will need, so that none is left unread.
    if (allowed < length && allowed - received <= BulkSend.WINDOW_BYTES - BulkSend.BYTES_PER_ACK) {
      allowed += BulkSend.BYTES_PER_ACK;
      acksOwed++;
      ackType = CollectiveFrameType.WINDOW_ACK;
    }
    return 1;
  }

  private int takeExport() {
    Frame frame = begun ? null : peers.peek(peer, CollectiveFrameType.EXPORT, Long.BYTES);
    if (frame == null) {
      return 0;
    }
    remoteAddress = frame.number();
    readingRemotely = true;
    peers.release(peer);
    begun = true;
    return 1;
  }

  private int readRemote(Workspace workspace) {
    int bytes = (int) Math.min(REMOTE_READ_BYTES_PER_CYCLE, length - received);
    if (workspace.fillOutput(offset + received, bytes, this)) {
      received += bytes;
      readingRemotely = received < length;
      acksOwed += readingRemotely ? 0 : 1;
      ackType = CollectiveFrameType.EXPORT_ACK;
    } else {
      readingRemotely = false;
      allowed = received + BulkSend.WINDOW_BYTES;

      refusalOwed = true;
    }
    return 1;
  }

  @Override
  public boolean read(long outputOffset, Span target) {
    return peers.lane(peer).readRemote(remoteAddress + outputOffset - offset, target);
  }

  private int answer() {
    if (acksOwed > 0) {
      int sent = peers.signal(peer, ackType) ? 1 : 0;
      acksOwed -= sent;
      return sent;
    }
    if (!peers.sendNumber(peer, CollectiveFrameType.EXPORT_REFUSED, received)) {
      return 0;
    }
    refusalOwed = false;
    return 1;
  }
}
