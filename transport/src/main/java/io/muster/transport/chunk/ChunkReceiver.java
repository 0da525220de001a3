package io.muster.transport.chunk;

import io.muster.transport.Frame;
import io.muster.transport.RemoteKey;
import io.muster.transport.RemoteMemory;
import java.lang.foreign.MemorySegment;
import java.util.function.LongConsumer;

/**
 * Takes one transfer after another from a peer's {@link ChunkSender}. On the host, the bytes of a
 * frame go straight to their place. References, and chunks that have come into pinned memory, wait
 * in the slots until they are read.
 *
 * <p>Invariant: {@code acknowledged <= due <= placed <= started <= arrived}.
 */
public final class ChunkReceiver extends ChunkEndpoint {
  private enum State {
    /** The first frame has yet to say how the bytes come. */
    STARTING,
    READING,
    /** A read has failed, and the sender has yet to be told. */
    REFUSING,
    /** The sender has been told. The references that it had sent by then are dropped. */
    REFUSED,
    COPYING
  }

  /** Is given the end of each range of the memory before that is written. */
  private final LongConsumer beforeWrite;

  private State state = State.STARTING;

  /** The bytes that have come, or whose references have. */
  private long arrived;

  /** The bytes whose copy to their place has begun, and has ended. */
  private long started;

  private long placed;

  /** The bytes that are to be acknowledged. */
  private long due;

  // The same, as counts of the chunks in slots.
  private long arrivedChunks;
  private long startedChunks;
  private long placedChunks;

  /** How much of the next chunk has come into pinned memory. */
  private int pinnedBytes;

  public ChunkReceiver(FrameSink sink, TransferOptions options, LongConsumer beforeWrite) {
    super(sink, options);
    this.beforeWrite = beforeWrite;
  }

  /** Starts to receive into the {@link #extents}. */
  public void begin() {
    restart();
    state = State.STARTING;
    placed = 0;
    startOver();
  }

  private void startOver() {
    arrived = placed;
    started = placed;
    due = acknowledged;
    arrivedChunks = 0;
    startedChunks = 0;
    placedChunks = 0;
    pinnedBytes = 0;
  }

  /** Returns how many bytes of the transfer are in their place, or on their way there. */
  public long startedBytes() {
    return started;
  }

  /** Returns how many bytes of the transfer are in their place. */
  public long placedBytes() {
    return placed;
  }

  @Override
  public void onFrame(Frame frame) {
    ChunkFrameType type = ChunkFrameType.of(frame);
    type.expect(!done);
    switch (type) {
      case REFERENCE -> onReference(frame);
      case BYTES -> {
        type.expect(
            state != State.READING
                && state != State.REFUSING
                && frame.length() <= extents.length() - arrived);
        state = State.COPYING;
        if (isOnDevice) {
          copyToPinned(frame);
        } else {
          copyToHost(frame);
        }
        endIfCopied();
      }
      default -> {
        type.expect(type == ChunkFrameType.CONFIRM && state == State.READING);
        type.expect(
            ChunkFrameType.positionIn(frame, sink) == acknowledged
                && acknowledged == extents.length());
        end();
      }
    }
  }

  private void onReference(Frame frame) {
    sink.lane().countReceived(-frame.length());
    if (state == State.REFUSING || state == State.REFUSED) {
      return;
    }
    ChunkFrameType.REFERENCE.expect(state != State.COPYING && arrivedChunks < placedChunks + SLOTS);
    RemoteKey key = keys[slot(arrivedChunks)];
    key.readFrom(frame);
    ChunkFrameType.REFERENCE.expect(
        key.byteSize() <= extents.contiguousAt(arrived)
            && isOnDevice == (key.kind() == RemoteMemory.Kind.DEVICE));
    state = State.READING;
    arrived += key.byteSize();
    ends[slot(arrivedChunks++)] = arrived;
  }

  private void copyToHost(Frame frame) {
    if (frame.length() > 0) {
      beforeWrite.accept(extents.offsetAt(placed) + frame.length());
      extents.memoryAt(placed).write(extents.offsetAt(placed), frame);
    }
    placed += frame.length();
    started = placed;
    arrived = placed;
    // Acknowledge only what the sender will wait for, so that no frame is left unread.
    long window = options.windowBytes(false);
    if (acknowledged + window < extents.length() && placed - acknowledged >= window / 2) {
      due = placed;
    }
  }

  private void copyToPinned(Frame frame) {
    for (int done = 0, length; done < frame.length(); done += length) {
      ChunkFrameType.BYTES.expect(arrivedChunks < placedChunks + SLOTS);
      int slot = slot(arrivedChunks);
      long room = Math.min(options.pinnedChunkBytes() - pinnedBytes, extents.contiguousAt(arrived));
      length = (int) Math.min(room, frame.length() - done);
      MemorySegment.copy(
          frame.segment(),
          frame.offset() + done,
          deviceStaging().pinned().buffer(slot),
          pinnedBytes,
          length);
      arrived += length;
      pinnedBytes += length;
      if (length == room) {
        ends[slot] = arrived;
        arrivedChunks++;
        pinnedBytes = 0;
      }
    }
  }

  @Override
  public int doWork(long limitBytes) {
    return done ? 0 : startCopy(limitBytes) + finishCopies() + answer();
  }

  private int startCopy(long limitBytes) {
    int slot = slot(startedChunks);
    if (startedChunks == arrivedChunks || ends[slot] > limitBytes) {
      return 0;
    }
    if (state == State.COPYING) {
      deviceStaging()
          .pinned()
          .unload(
              slot,
              extents.memoryAt(started),
              extents.offsetAt(started),
              (int) (ends[slot] - started));
      started = ends[slot];
    } else if (!startRead(keys[slot], ends[slot] - started)) {
      state = State.REFUSING;
      startOver();
      return 1;
    }
    startedChunks += started == ends[slot] ? 1 : 0;
    return 1;
  }

  private boolean startRead(RemoteKey key, long left) {
    // It is asked for each time, because the link may have been closed since.
    remote = isOnDevice ? deviceStaging() : sink.lane().remoteMemory(key.kind());
    int length = (int) Math.min(left, remote.maxReadBytes());
    long offset = extents.offsetAt(started);
    beforeWrite.accept(offset + length);
    boolean reads =
        remote.startRead(key, key.byteSize() - left, extents.memoryAt(started), offset, length);
    started += reads ? length : 0;
    return reads;
  }

  private int finishCopies() {
    long before = placed;
    while (placed < started) {
      int slot = slot(placedChunks);
      if (!(state == State.COPYING
          ? deviceStaging().pinned().isDone(slot)
          : remote.isRead(keys[slot]))) {
        break;
      }
      placed = Math.min(started, ends[slot]);
      if (placed == ends[slot]) {
        placedChunks++;
        due = placed;
      }
    }
    sink.lane().countReceived(state == State.READING ? placed - before : 0);
    return placed > before ? 1 : 0;
  }

  private int answer() {
    boolean refuses = state == State.REFUSING;
    due = refuses ? placed : due;
    if ((due == acknowledged && !refuses)
        || !(refuses ? ChunkFrameType.REFUSE : ChunkFrameType.ACK).send(sink, due)) {
      return 0;
    }
    acknowledged = due;
    if (refuses) {
      state = State.REFUSED;
    } else if (state == State.COPYING) {
      endIfCopied();
    } else if (acknowledged == extents.length() && !options.confirms()) {
      end();
    }
    return 1;
  }

  private void endIfCopied() {
    if ((isOnDevice ? acknowledged : placed) == extents.length()) {
      end();
    }
  }
}
