package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.RESULT;

import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;

/**
 * A range of bytes on its way to one peer, whose {@link BulkReceive} takes it.
 *
 * <p>It is copied through the link in chunks, at most a window ahead of the peer's
 * acknowledgements. But a long range of an input off the heap is first <em>exported</em>: this rank
 * sends its address, and a peer on this host reads it from there. If the peer cannot, the rest is
 * copied after all.
 *
 * <p>Invariant: an export is done only when the peer has acknowledged it. So this rank's {@code
 * PREPARED} also says that its bytes stayed as they were while they were read.
 */
final class BulkSend {
  /** Where the bytes are. */
  enum Source {
    INPUT,
    /** The input, exported if it can be. That leaves all the copying to the peer. */
    EXPORTED_INPUT,
    OUTPUT
  }

  private enum State {
    /** The address has yet to be sent. */
    EXPORTING,
    /** The peer has been sent the address, and has yet to answer. */
    AWAITING_REMOTE_READ,
    COPYING,
    DONE
  }

  static final int CHUNK_BYTES = Frame.MAX_PAYLOAD_BYTES;
  static final int WINDOW_BYTES = 16 * CHUNK_BYTES;
  static final int BYTES_PER_ACK = WINDOW_BYTES / 2;

  /** A shorter range is copied faster than a remote read's system call and answer take. */
  static final int MIN_EXPORTED_BYTES = 64 * 1024;

  private final ChunkChannel channel;
  private State state = State.DONE;
  private int peer;
  private Source source = Source.INPUT;
  private long offset;
  private long length;

  /** How much of the range the peer has been sent, or has read. */
  private long sent;

  /** How much of the range the window lets this rank send. */
  private long allowed;

  BulkSend(ChunkChannel channel) {
    this.channel = channel;
  }

  /** Starts to send a range of the source. An empty range takes one frame. */
  void begin(int peer, Source source, long offset, long length) {
    assert isDone() : "a send begins while the last is " + state;
    this.peer = peer;
    this.source = source;
    this.offset = offset;
    this.length = length;
    sent = 0;
    allowed = WINDOW_BYTES;
    boolean exports = source == Source.EXPORTED_INPUT && length >= MIN_EXPORTED_BYTES;
    state = exports && channel.lane(peer).mayExport() ? State.EXPORTING : State.COPYING;
  }

  boolean isDone() {
    return state == State.DONE;
  }

  /** Moves a frame or two, given how many of the bytes are ready to be sent. */
  int doWork(Workspace workspace, long ready) {
    if (state == State.EXPORTING || state == State.AWAITING_REMOTE_READ) {
      // Asked every time, because it throws if the tensor has been closed.
      long address = workspace.inputAddress();
      if (address != 0) {
        return export(address + offset) + takeExportAnswer();
      }
      state = State.COPYING;
    }
    return state == State.COPYING ? widenWindow() + copy(workspace, ready) : 0;
  }

  private int export(long address) {
    if (state != State.EXPORTING
        || !channel.sendNumber(peer, CollectiveFrameType.EXPORT, address)) {
      return 0;
    }
    channel.lane(peer).onExported(length);
    state = State.AWAITING_REMOTE_READ;
    return 1;
  }

  private int takeExportAnswer() {
    if (state != State.AWAITING_REMOTE_READ) {
      return 0;
    } else if (channel.takeSignal(peer, CollectiveFrameType.EXPORT_ACK)) {
      state = State.DONE;
      return 1;
    }
    Frame refusal = channel.peek(peer, CollectiveFrameType.EXPORT_REFUSED, Long.BYTES);
    if (refusal == null) {
      return 0;
    }
    sent = Math.clamp(refusal.number(), 0, length);
    channel.lane(peer).onExported(sent - length);
    channel.release(peer);
    channel.lane(peer).stopExporting();
    allowed = sent + WINDOW_BYTES;
    state = State.COPYING;
    return 1;
  }

  private int copy(Workspace workspace, long ready) {
    int chunk = (int) Math.min(CHUNK_BYTES, length - sent);
    Frame frame =
        sent + chunk <= ready && sent < allowed ? channel.claim(peer, RESULT, chunk) : null;
    if (frame == null) {
      return 0;
    }
    if (source == Source.OUTPUT) {
      workspace.readOutput(offset + sent, frame);
    } else {
      workspace.readInput(offset + sent, frame);
    }
    channel.commit(peer);
    sent += chunk;
    if (sent == length) {
      state = State.DONE;
    }
    return 1;
  }

  /** Takes an acknowledgement as soon as it comes, since the peer's own bytes may be behind it. */
  private int widenWindow() {
    if (allowed >= length || !channel.takeSignal(peer, CollectiveFrameType.WINDOW_ACK)) {
      return 0;
    }
    allowed += BYTES_PER_ACK;
    return 1;
  }
}
