package io.muster.collectives;

import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;

/**
 * A run of bytes on its way to one peer, whose {@link BulkReceive} takes it.
 *
 * <p>It is copied through the link in chunks, at most a window ahead of the peer's
 * acknowledgements. But a long run of a native input is first offered as a <em>loan</em>: a peer on
 * this host reads it in place. The flow then ends only when the loan has been acknowledged, so this
 * rank's "I hold" also says that its bytes stayed as they were while they were read.
 */
final class BulkSend {
  enum Source {
    INPUT,
    /** The input, as a loan if it can be one. That leaves all the copying to the peer. */
    EXPORTED_INPUT,
    OUTPUT
  }

  static final int CHUNK_BYTES = Frame.MAX_PAYLOAD_BYTES;
  static final int WINDOW_BYTES = 16 * CHUNK_BYTES;
  static final int BYTES_PER_ACK = WINDOW_BYTES / 2;

  private static final int MIN_EXPORTED_BYTES = 64 * 1024;

  private final Peers peers;
  private int peer;
  private Source source = Source.INPUT;
  private long offset;
  private long length;
  private long sent;
  private long allowed;
  private boolean exportPending;
  private boolean exporting;
  private boolean begun = true;

  BulkSend(Peers peers) {
    this.peers = peers;
  }

  /** Starts a flow of a part of the source. An empty one takes one frame. */
  void begin(int peer, Source source, long offset, long length) {
    this.peer = peer;
    this.source = source;
    this.offset = offset;
    this.length = length;
    sent = 0;
    allowed = WINDOW_BYTES;
    exportPending = false;
    exporting =
        source == Source.EXPORTED_INPUT
            && length >= MIN_EXPORTED_BYTES
            && peers.lane(peer).mayExport();
    begun = false;
  }

  /** Makes it a flow that is done. */
  void skip() {
    length = 0;
    sent = 0;
    exportPending = false;
    begun = true;
  }

  boolean isDone() {
    return begun && sent == length && !exportPending;
  }

  /** Moves a frame or two, given how many of the bytes are ready. */
  int doWork(Workspace workspace, long ready) {
    if (isDone()) {
      return 0;
    }
    // Asked every time, because it throws if the tensor has been closed.
    long address = exporting ? workspace.inputAddress() : 0;
    exporting = address != 0;
    return exporting
        ? export(address + offset) + takeExportAnswer()
        : widenWindow() + copy(workspace, ready);
  }

  private int export(long address) {
    if (begun || !peers.sendNumber(peer, CollectiveFrameType.EXPORT, address)) {
      return 0;
    }
    peers.lane(peer).onExported(length);
    sent = length;
    begun = true;
    exportPending = true;
    return 1;
  }

  private int takeExportAnswer() {
    if (exportPending && peers.takeSignal(peer, CollectiveFrameType.EXPORT_ACK)) {
      exportPending = false;
      return 1;
    }
    Frame refusal =
        exportPending ? peers.peek(peer, CollectiveFrameType.EXPORT_REFUSED, Long.BYTES) : null;
    if (refusal == null) {
      return 0;
    }
    long read = Math.clamp(refusal.number(), 0, sent);
    peers.lane(peer).onExported(read - sent);
    sent = read;
    peers.release(peer);
    peers.lane(peer).stopExporting();
    allowed = sent + WINDOW_BYTES;
    exportPending = false;
    exporting = false;
    return 1;
  }

  private int copy(Workspace workspace, long ready) {
    int chunk = (int) Math.min(CHUNK_BYTES, length - sent);
    if (sent + chunk > ready || sent == allowed) {
      return 0;
    }
    Frame frame = peers.claim(peer, CollectiveFrameType.RESULT, chunk);
    if (frame == null) {
      return 0;
    }
    if (source == Source.OUTPUT) {
      workspace.readOutput(offset + sent, frame);
    } else {
      workspace.readInput(offset + sent, frame);
    }
    peers.commit(peer);
    sent += chunk;
    begun = true;
    return 1;
  }

  /** Takes an acknowledgement as soon as it comes, since the peer's own bytes may be behind it. */
  private int widenWindow() {
    if (allowed >= length || !peers.takeSignal(peer, CollectiveFrameType.WINDOW_ACK)) {
      return 0;
    }
    allowed += BYTES_PER_ACK;
    return 1;
  }
}
