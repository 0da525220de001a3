package io.muster.transport.device;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.Device;
import io.muster.core.memory.StagingRing;
import io.muster.transport.Frame;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Takes one transfer after another from one peer's {@link DeviceSender}. */
public final class DeviceReceiver implements AutoCloseable {
  private enum State {
    WAITING,
    ANSWERING,
    READING_REMOTE,
    COPYING,
    DONE
  }

  private final FrameSink sink;
  private final Device device;
  private final int maxChunkBytes;

  /**
   * The handle last offered, and the one that {@link #imported} was or could not be mapped from.
   */
  private byte[] offeredHandle = new byte[0];

  private byte[] importedHandle = new byte[0];
  private @Nullable StagingRing imported;
  private StagingRing.@Nullable Pinned pinned;
  private State state = State.DONE;
  private List<Extent> extents = List.of();
  private DeviceChunks chunks = DeviceChunks.NONE;

  // Chunks that are in a staging ring, whose copy out of it has begun and ended, and that the peer
  // knows
  // of.
  private long arrived;
  private long unloaded;
  private long placed;
  private long acknowledged;

  /** How much of the next chunk has crossed the link. */
  private int copiedBytes;

  private long placedBytes;

  /** Creates a consignee for a group of this many ranks, which the peer must agree on. */
  public DeviceReceiver(FrameSink sink, Device device, int maxChunkBytes) {
    this.sink = sink;
    this.device = device;
    this.maxChunkBytes = maxChunkBytes;
  }

  /** Expects a transfer. The last one must be done, or the device have settled. */
  public void begin(List<Extent> extents) {
    this.extents = extents;
    chunks = DeviceChunks.NONE;
    state = State.WAITING;
    arrived = 0;
    unloaded = 0;
    placed = 0;
    acknowledged = 0;
    copiedBytes = 0;
    placedBytes = 0;
  }

  /** Ends the transfer, done or not, and lets go of its tensors. */
  public void end() {
    extents = List.of();
    chunks = DeviceChunks.NONE;
    state = State.DONE;
  }

  /** Returns whether all the bytes are in place, and can be trusted. */
  public boolean isDone() {
    return state == State.DONE;
  }

  /** Returns how many bytes of the transfer are in place. */
  public long placedBytes() {
    return placedBytes;
  }

  /** Takes a frame of the shipper's. */
  public void onFrame(Frame frame) {
    DeviceFrameType type = DeviceFrameType.of(frame);
    boolean hasRoom = arrived < Math.min(chunks.count(), acknowledged + StagingRing.BUFFERS);
    switch (type) {
      case OFFER -> {
        type.expect(
            state == State.WAITING
                && (frame.length() == 0 || frame.length() == StagingRing.HANDLE_BYTES));
        onOffer(frame.toByteArray());
      }
      case EXPORT -> {
        type.expect(state == State.READING_REMOTE && hasRoom);
        sink.lane().onRemoteRead(chunks.get(arrived++).length());
      }
      case BYTES -> {
        type.expect(
            state == State.COPYING
                && hasRoom
                && frame.length() <= chunks.get(arrived).length() - copiedBytes);
        onBytes(frame);
      }
      default -> {
        type.expect(
            type == DeviceFrameType.CONFIRM
                && state == State.READING_REMOTE
                && acknowledged == chunks.count());
        end();
      }
    }
  }

  private void onOffer(byte[] handle) {
    if (handle.length == 0) {
      cut(false);
    } else {
      offeredHandle = handle;
      state = State.ANSWERING;
    }
  }

  private void cut(boolean exported) {
    state = exported ? State.READING_REMOTE : State.COPYING;
    chunks = DeviceChunks.cut(extents, maxChunkBytes, exported);
  }

  private void onBytes(Frame frame) {
    if (pinned == null) {
      pinned = device.newPinnedStagingRing(DeviceChunks.pinnedBytes(maxChunkBytes));
    }
    frame.copyTo(pinned.buffer(DeviceChunks.bufferOf(arrived)), copiedBytes);
    copiedBytes += frame.length();
    if (copiedBytes == chunks.get(arrived).length()) {
      copiedBytes = 0;
      arrived++;
    }
  }

  /** Moves a few chunks, given for how many bytes there is room. Returns the work done. */
  public int doWork(long roomBytes) {
    return switch (state) {
      case ANSWERING -> answer();
      case READING_REMOTE -> readRemote(roomBytes) + acknowledge();
      case COPYING -> (pinned == null ? 0 : place(pinned, roomBytes)) + acknowledge() + finish();
      case WAITING, DONE -> 0;
    };
  }

  private int answer() {
    if (!Arrays.equals(offeredHandle, importedHandle)) {
      unmap();
      imported = device.importStagingRing(offeredHandle, maxChunkBytes);
      importedHandle = offeredHandle;
    }
    if (!(imported != null ? DeviceFrameType.ACCEPT : DeviceFrameType.REFUSE).send(sink)) {
      return 0;
    }
    cut(imported != null);
    return 1;
  }

  private int readRemote(long roomBytes) {
    try {
      return place(requireNonNull(imported), roomBytes);
    } catch (StagingRing.Unreadable e) {
      // The peer has most likely died. If not, it is still the link that has failed.
      sink.lane().fail("its device memory cannot be read: " + e.getMessage());
      state = State.WAITING;
      return 0;
    }
  }

  private int place(StagingRing stagingRing, long roomBytes) {
    long before = unloaded + placed;
    for (; unloaded < arrived && chunks.get(unloaded).end() <= roomBytes; unloaded++) {
      DeviceChunks.Chunk chunk = chunks.get(unloaded);
      stagingRing.unload(
          DeviceChunks.bufferOf(unloaded), chunk.memory(), chunk.offset(), chunk.length());
    }
    for (; placed < unloaded && stagingRing.isDone(DeviceChunks.bufferOf(placed)); placed++) {
      placedBytes = chunks.get(placed).end();
    }
    return (int) (unloaded + placed - before);
  }

  private int acknowledge() {
    int work = 0;
    for (; acknowledged < placed && DeviceFrameType.ACK.send(sink); acknowledged++) {
      work++;
    }
    return work;
  }

  private int finish() {
    if (acknowledged < chunks.count()) {
      return 0;
    }
    end();
    return 1;
  }

  private void unmap() {
    if (imported != null) {
      imported.close();
    }
    imported = null;
    importedHandle = new byte[0];
  }

  @Override
  public void close() {
    end();
    unmap();
    if (pinned != null) {
      pinned.close();
    }
    pinned = null;
  }
}
