package io.muster.transport.device;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.Device;
import io.muster.core.memory.StagingRing;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Sends one transfer after another to one peer, whose {@link DeviceReceiver} takes them. */
public final class DeviceSender implements AutoCloseable {
  private enum State {
    OFFERING,
    OFFERED,
    EXPORTING,
    COPYING,
    DONE
  }

  private static final int FRAMES_PER_CYCLE = 8;

  private final FrameSink sink;
  private final Device device;
  private final int maxChunkBytes;
  private StagingRing.@Nullable Shared shared;
  private StagingRing.@Nullable Pinned pinned;
  private State state = State.DONE;
  private List<Extent> extents = List.of();
  private DeviceChunks chunks = DeviceChunks.NONE;

  // Chunks whose copy into the staging ring has begun, that have been sent, and that are in their
  // place.
  private long loaded;
  private long sent;
  private long acknowledged;

  /** How much of the next chunk has crossed the link. */
  private int copiedBytes;

  /** Creates a shipper for a group of this many ranks, which the peer must agree on. */
  public DeviceSender(FrameSink sink, Device device, int maxChunkBytes) {
    this.sink = sink;
    this.device = device;
    this.maxChunkBytes = maxChunkBytes;
  }

  /** Returns whether a frame answers a shipper, rather than coming from one. */
  public static boolean isAnswer(Frame frame) {
    return DeviceFrameType.of(frame).compareTo(DeviceFrameType.ACCEPT) >= 0;
  }

  /** Starts a transfer. The last one must be done, or the device have settled. */
  public void begin(List<Extent> extents) {
    this.extents = extents;
    chunks = DeviceChunks.NONE;
    state = State.OFFERING;
    loaded = 0;
    sent = 0;
    acknowledged = 0;
    copiedBytes = 0;
  }

  /** Ends the transfer, done or not, and lets go of its tensors. */
  public void end() {
    begin(List.of());
    state = State.DONE;
  }

  public boolean isDone() {
    return state == State.DONE;
  }

  /** Takes an answer. */
  public void onFrame(Frame frame) {
    DeviceFrameType type = DeviceFrameType.of(frame);
    if (type == DeviceFrameType.ACK) {
      type.expect(acknowledged < sent);
      acknowledged++;
      if (state == State.COPYING) {
        finish(); // At once, as the next frame may say that the peer has left.
      }
    } else {
      type.expect(state == State.OFFERED);
      cut(type == DeviceFrameType.ACCEPT);
    }
  }

  private void cut(boolean exported) {
    state = exported ? State.EXPORTING : State.COPYING;
    chunks = DeviceChunks.cut(extents, maxChunkBytes, exported);
  }

  /** Moves a few chunks, given how many bytes of the transfer are ready. Returns the work done. */
  public int doWork(long readyBytes) {
    return switch (state) {
      case OFFERING -> offer();
      case EXPORTING ->
          load(requireNonNull(shared), acknowledged, readyBytes) + export() + finish();
      case COPYING -> chunks.count() == 0 ? finish() : load(pinned(), sent, readyBytes) + copy();
      case OFFERED, DONE -> 0;
    };
  }

  private int offer() {
    Lane lane = sink.lane();
    if (!lane.isOpen()) {
      lane.prepare();
      return 0;
    }
    boolean worthExporting =
        lane.sharesHost() && extents.stream().anyMatch(extent -> extent.length() > 0);
    if (worthExporting && shared == null) {
      shared = device.newSharedStagingRing(maxChunkBytes);
    }
    byte[] handle = worthExporting && shared != null ? shared.handle() : new byte[0];
    Frame frame = DeviceFrameType.OFFER.claim(sink, handle.length);
    if (frame == null) {
      return 0;
    }
    frame.copyFrom(MemorySegment.ofArray(handle), 0);
    lane.commit();
    if (handle.length > 0) {
      state = State.OFFERED;
    } else {
      cut(false);
    }
    return 1;
  }

  private StagingRing.Pinned pinned() {
    if (pinned == null) {
      pinned = device.newPinnedStagingRing(DeviceChunks.pinnedBytes(maxChunkBytes));
    }
    return pinned;
  }

  private int load(StagingRing stagingRing, long vacated, long readyBytes) {
    int work = 0;
    for (; loaded < Math.min(chunks.count(), vacated + StagingRing.BUFFERS); loaded++, work++) {
      DeviceChunks.Chunk chunk = chunks.get(loaded);
      if (chunk.end() > readyBytes) {
        break;
      }
      stagingRing.load(
          DeviceChunks.bufferOf(loaded), chunk.memory(), chunk.offset(), chunk.length());
    }
    return work;
  }

  private boolean maySend(StagingRing stagingRing) {
    return sent < Math.min(loaded, acknowledged + StagingRing.BUFFERS)
        && (copiedBytes > 0 || stagingRing.isDone(DeviceChunks.bufferOf(sent)));
  }

  private int export() {
    int work = 0;
    for (; maySend(requireNonNull(shared)) && DeviceFrameType.EXPORT.send(sink); sent++, work++) {
      sink.lane().onExported(chunks.get(sent).length());
    }
    return work;
  }

  private int copy() {
    int work = 0;
    for (; work < FRAMES_PER_CYCLE && maySend(pinned()); work++) {
      int left = chunks.get(sent).length() - copiedBytes;
      Frame frame = DeviceFrameType.BYTES.claim(sink, Math.min(left, Frame.MAX_PAYLOAD_BYTES));
      if (frame == null) {
        break;
      }
      frame.copyFrom(pinned().buffer(DeviceChunks.bufferOf(sent)), copiedBytes);
      copiedBytes += frame.length();
      if (frame.length() == left) {
        copiedBytes = 0;
        sent++;
      }
      sink.lane().commit();
    }
    return work;
  }

  private int finish() {
    if (acknowledged < chunks.count()
        || (state == State.EXPORTING && !DeviceFrameType.CONFIRM.send(sink))) {
      return 0;
    }
    end();
    return 1;
  }

  @Override
  public void close() {
    end();
    Stream.of(shared, pinned).filter(Objects::nonNull).forEach(StagingRing::close);
    shared = null;
    pinned = null;
  }
}
