package io.muster.transport.chunk;

import io.muster.core.memory.Memory;
import io.muster.core.memory.SharedHeap;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.RemoteKey;
import io.muster.transport.RemoteMemory;
import org.jspecify.annotations.Nullable;

/**
 * Sends one transfer after another to a peer's {@link ChunkReceiver}. A chunk is <em>loaded</em>
 * when its export, or its copy from a device into pinned memory, has begun.
 *
 * <p>Invariant: {@code acknowledged <= sent}, and a transfer by reference is done only when all of
 * it has been acknowledged while its tensor was open.
 */
public final class ChunkSender extends ChunkEndpoint {
  private enum State {
    /** It has yet to choose how the bytes go. */
    STARTING,
    EXPORTING,
    CONFIRMING,
    COPYING
  }

  /** Fewer bytes of a shared tensor cross a link faster than a reference and its answer do. */
  private static final int MIN_MAPPED_BYTES = 64 << 10;

  /**
   * Fewer bytes of other memory cross a link faster than they are staged, or read by the kernel.
   */
  public static final int MIN_EXPORTED_BYTES = 512 << 10;

  private static final int FRAMES_PER_CYCLE = 8;

  private final HostStaging hostStaging;
  private State state = State.STARTING;
  private boolean isBusy;
  private boolean toDevice;
  private long loaded;
  private long sent;

  /** Where the chunk starts that is on its way from pinned memory into frames. */
  private long chunkStart;

  // Counts of chunks. A slot is free again once the receiver has read its chunk, or the link has
  // taken it.
  private long loadedChunks;
  private long sentChunks;
  private long freedChunks;

  public ChunkSender(FrameSink sink, TransferOptions options, SharedHeap heap) {
    super(sink, options);
    hostStaging = new HostStaging(heap);
  }

  /** Returns whether a frame answers a sender, rather than coming from one. */
  public static boolean isAnswer(Frame frame) {
    ChunkFrameType type = ChunkFrameType.of(frame);
    return type == ChunkFrameType.ACK || type == ChunkFrameType.REFUSE;
  }

  /**
   * Starts to send the {@link #extents}, to a tensor on the host or on a device.
   *
   * @param isBusy whether this rank has other bytes to copy meanwhile. If it has none, it had
   *     better do half of the work, by staging.
   */
  public void begin(boolean isBusy, boolean toDevice) {
    restart();
    this.isBusy = isBusy;
    this.toDevice = toDevice;
    state = State.STARTING;
    startOver();
  }

  private void startOver() {
    loaded = acknowledged;
    sent = acknowledged;
    chunkStart = acknowledged;
    loadedChunks = 0;
    sentChunks = 0;
    freedChunks = 0;
  }

  /** Returns whether a frame from the receiver may be needed for it to go on. */
  public boolean awaitsReceiver() {
    return !done && (toDevice || state == State.EXPORTING);
  }

  @Override
  public int doWork(long limitBytes) {
    if (done || (state == State.STARTING && !start())) {
      return 0;
    }
    long limit = Math.min(limitBytes, extents.length());
    return switch (state) {
      case EXPORTING -> load(limit) + sendReference();
      case CONFIRMING -> confirm();
      case COPYING -> (isOnDevice ? load(limit) : 0) + copy(limit);
      case STARTING -> throw new AssertionError();
    };
  }

  private boolean start() {
    Lane lane = sink.lane();
    if (!lane.isOpen()) {
      lane.prepare();
      return false;
    }
    remote =
        extents.length() == 0 || isOnDevice != toDevice
            ? RemoteMemory.NONE
            : chooseRemoteMemory(lane);
    state = remote == RemoteMemory.NONE ? State.COPYING : State.EXPORTING;
    return true;
  }

  private RemoteMemory chooseRemoteMemory(Lane lane) {
    if (isOnDevice) {
      return lane.sharesHost() && deviceStaging().canExport(extents.memoryAt(0))
          ? deviceStaging()
          : RemoteMemory.NONE;
    }
    RemoteMemory mapped = lane.remoteMemory(RemoteMemory.Kind.MAPPED);
    if (extents.length() >= MIN_MAPPED_BYTES && canExport(mapped)) {
      return mapped;
    } else if (extents.length() < MIN_EXPORTED_BYTES) {
      return RemoteMemory.NONE;
    }
    // Between cores that share a cache, two plain copies take less time than one by the kernel.
    RemoteMemory cross = lane.remoteMemory(RemoteMemory.Kind.CROSS_MEMORY);
    boolean mayCross = isBusy && canExport(cross);
    if (!(mayCross && hostStaging.isSlow()) && hostStaging.begin(mapped, extents.length())) {
      return hostStaging;
    }
    return mayCross ? cross : RemoteMemory.NONE;
  }

  private boolean canExport(RemoteMemory way) {
    return way.canExport(extents.memoryAt(0))
        && way.canExport(extents.memoryAt(extents.length() - 1));
  }

  private int load(long limit) {
    if (loaded >= limit || loadedChunks == freedChunks + SLOTS) {
      return 0;
    }
    int slot = slot(loadedChunks++);
    Memory source = extents.memoryAt(loaded);
    long bytes = Math.min(extents.contiguousAt(loaded), limit - loaded);
    if (state == State.EXPORTING) {
      remote.startExport(source, extents.offsetAt(loaded), bytes, keys[slot]);
      loaded += keys[slot].byteSize();
    } else {
      int length = (int) Math.min(bytes, options.pinnedChunkBytes());
      deviceStaging().pinned().load(slot, source, extents.offsetAt(loaded), length);
      loaded += length;
    }
    ends[slot] = loaded;
    return 1;
  }

  private int sendReference() {
    RemoteKey key = keys[slot(sentChunks)];
    Frame frame =
        sentChunks < loadedChunks && remote.isExported(key)
            ? ChunkFrameType.REFERENCE.claim(sink, key.payloadBytes())
            : null;
    if (frame == null) {
      return 0;
    }
    key.writeTo(frame);
    sink.lane().commit();
    sink.lane().countSent(key.byteSize() - key.payloadBytes());
    sent = ends[slot(sentChunks++)];
    return 1;
  }

  private int confirm() {
    if (!ChunkFrameType.CONFIRM.send(sink, sent)) {
      return 0;
    }
    end();
    return 1;
  }

  private int copy(long limit) {
    int frames = 0;
    while (frames < FRAMES_PER_CYCLE
        && !done
        && (isOnDevice ? copyFromPinned() : copyFromHost(limit))) {
      frames++;
      endIfCopied();
    }
    return frames;
  }

  private boolean copyFromHost(long limit) {
    int length = (int) Math.min(Frame.MAX_PAYLOAD_BYTES, extents.contiguousAt(sent));
    Frame frame = sent + length <= limit ? claimBytes(length) : null;
    if (frame != null) {
      extents.memoryAt(sent).read(extents.offsetAt(sent), frame);
      commitBytes(length);
    }
    return frame != null;
  }

  private boolean copyFromPinned() {
    if (extents.length() == 0) {
      return copyFromHost(0);
    }
    int slot = slot(sentChunks);
    if (sentChunks == loadedChunks || !deviceStaging().pinned().isDone(slot)) {
      return false;
    }
    int length = (int) Math.min(Frame.MAX_PAYLOAD_BYTES, ends[slot] - sent);
    Frame frame = claimBytes(length);
    if (frame != null) {
      frame.copyFrom(deviceStaging().pinned().buffer(slot), sent - chunkStart);
      commitBytes(length);
      if (sent == ends[slot]) {
        chunkStart = sent;
        freedChunks = ++sentChunks;
      }
    }
    return frame != null;
  }

  private @Nullable Frame claimBytes(int length) {
    boolean isDue =
        (length > 0 || extents.length() == 0)
            && sent + length - acknowledged <= options.windowBytes(toDevice);
    return isDue ? ChunkFrameType.BYTES.claim(sink, length) : null;
  }

  private void commitBytes(int length) {
    sink.lane().commit();
    sent += length;
  }

  /**
   * A receiver on a device is waited for, because it could not take the next transfer before it has
   * placed this one.
   */
  private void endIfCopied() {
    if ((toDevice ? acknowledged : sent) == extents.length()) {
      end();
    }
  }

  @Override
  public void onFrame(Frame frame) {
    ChunkFrameType type = ChunkFrameType.of(frame);
    long position = ChunkFrameType.positionIn(frame, sink);
    type.expect(!done && position >= acknowledged && position <= sent && sent > acknowledged);
    acknowledged = position;
    if (type == ChunkFrameType.REFUSE) {
      type.expect(state == State.EXPORTING && position < sent);
      sink.lane().countSent(position - sent);
      remote.onRefused();
      state = State.COPYING;
      startOver();
    } else if (state == State.EXPORTING) {
      onRead();
    } else {
      endIfCopied(); // End now, because the next frame may say that the peer has left.
    }
  }

  private void onRead() {
    while (freedChunks < sentChunks && ends[slot(freedChunks)] <= acknowledged) {
      freedChunks++;
    }
    if (acknowledged == extents.length()) {
      extents.checkAlive();
      if (options.confirms()) {
        state = State.CONFIRMING;
        confirm();
      } else {
        end();
      }
    }
  }

  @Override
  public void end() {
    super.end();
    hostStaging.end();
  }
}
