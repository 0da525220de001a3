package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.RESULT;

import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;

/** A range of bytes on its way from one peer's {@link BulkSend} into the output. */
final class BulkReceive implements Workspace.Source {
  private enum State {
    /** The first frame has yet to say whether the peer copies the range or exports it. */
    STARTING,
    COPYING,
    READING_REMOTELY,
    /** The exported range has been read, and the peer has yet to be told. */
    ACKNOWLEDGING,
    /** A remote read has failed, and the peer has yet to be told to copy the rest. */
    REFUSING,
    DONE
  }

  /** Enough to pay for a system call, and little enough not to keep other peers waiting. */
  private static final int REMOTE_READ_BYTES_PER_CYCLE = 256 * 1024;

  private final ChunkChannel channel;
  private State state = State.DONE;
  private int peer;
  private long offset;
  private long length;
  private long received;

  /** How much of the range the sender may send, once it has all acknowledgements so far. */
  private long allowed;

  /** The acknowledgements of half a window that have yet to be sent. */
  private int owedAcks;

  /** The address of the range in the peer's memory, if it is exported. */
  private long remoteAddress;

  BulkReceive(ChunkChannel channel) {
    this.channel = channel;
  }

  void begin(int peer, long offset, long length) {
    assert isDone() : "a receive begins while the last is " + state;
    this.peer = peer;
    this.offset = offset;
    this.length = length;
    received = 0;
    allowed = BulkSend.WINDOW_BYTES;
    state = State.STARTING;
  }

  long received() {
    return received;
  }

  boolean isDone() {
    return state == State.DONE && owedAcks == 0;
  }

  /** Moves a few bytes, and returns zero if it could not. */
  int doWork(Workspace workspace) {
    int work =
        switch (state) {
          case STARTING -> takeChunk(workspace) > 0 ? 1 : takeExport();
          // Read even while an answer finds no room: the peer may need this link to make some.
          case COPYING, REFUSING -> takeChunk(workspace);
          case READING_REMOTELY -> readRemotely(workspace);
          case ACKNOWLEDGING, DONE -> 0;
        };
    return work + answer();
  }

  private int takeChunk(Workspace workspace) {
    int chunk = (int) Math.min(BulkSend.CHUNK_BYTES, length - received);
    Frame frame = channel.peek(peer, RESULT, chunk);
    if (frame == null) {
      return 0;
    }
    workspace.writeOutput(offset + received, frame);
    channel.release(peer);
    received += chunk;
    state = received < length ? State.COPYING : State.DONE;
    // Owe only the acknowledgements that the sender will need, so that none is left unread.
    if (allowed < length && allowed - received <= BulkSend.WINDOW_BYTES - BulkSend.BYTES_PER_ACK) {
      allowed += BulkSend.BYTES_PER_ACK;
      owedAcks++;
    }
    return 1;
  }

  private int takeExport() {
    Frame frame = channel.peek(peer, CollectiveFrameType.EXPORT, Long.BYTES);
    if (frame == null) {
      return 0;
    }
    remoteAddress = frame.number();
    channel.release(peer);
    state = State.READING_REMOTELY;
    return 1;
  }

  private int readRemotely(Workspace workspace) {
    int bytes = (int) Math.min(REMOTE_READ_BYTES_PER_CYCLE, length - received);
    if (workspace.fillOutput(offset + received, bytes, this)) {
      received += bytes;
      state = received < length ? State.READING_REMOTELY : State.ACKNOWLEDGING;
    } else {
      allowed = received + BulkSend.WINDOW_BYTES;
      state = State.REFUSING;
    }
    return 1;
  }

  @Override
  public boolean read(long outputOffset, Span target) {
    return channel.lane(peer).readRemote(remoteAddress + outputOffset - offset, target);
  }

  private int answer() {
    if (owedAcks > 0 && channel.signal(peer, CollectiveFrameType.WINDOW_ACK)) {
      owedAcks--;
    } else if (state == State.ACKNOWLEDGING
        && channel.signal(peer, CollectiveFrameType.EXPORT_ACK)) {
      state = State.DONE;
    } else if (state == State.REFUSING
        && channel.sendNumber(peer, CollectiveFrameType.EXPORT_REFUSED, received)) {
      state = State.COPYING;
    } else {
      return 0;
    }
    return 1;
  }
}
