package io.muster.transport.device;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.Device;
import io.muster.core.memory.StagingRing;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Sends one transfer after another to one peer, whose {@link DeviceReceiver} takes them.
 *
 * <p>Invariant: {@code acknowledged <= sent <= loaded}, and at most {@link StagingRing#BUFFERS}
 * chunks are sent and not acknowledged, so the receiver has a buffer for each.
 */
public final class DeviceSender extends DeviceEndpoint {
  private static final int FRAMES_PER_CYCLE = 8;

  /** The staging ring in device memory that is offered to a peer on this host. */
  private StagingRing.@Nullable Shared shared;

  /** The chunks whose copy into a staging ring has begun. */
  private long loaded;

  /** The chunks that have been exported, or have crossed the link. */
  private long sent;

  /** Creates a sender. The peer must use the same {@link DeviceChunks#maxChunkBytes}. */
  public DeviceSender(FrameSink sink, Device device, int maxChunkBytes) {
    super(sink, device, maxChunkBytes);
  }

  /** Returns whether a frame answers a sender, rather than coming from one. */
  public static boolean isAnswer(Frame frame) {
    return DeviceFrameType.of(frame).compareTo(DeviceFrameType.ACCEPT) >= 0;
  }

  @Override
  public void begin(List<Extent> extents) {
    super.begin(extents);
    state = State.NEGOTIATING;
    loaded = 0;
    sent = 0;
  }

  @Override
  public void onFrame(Frame frame) {
    DeviceFrameType type = DeviceFrameType.of(frame);
    if (type == DeviceFrameType.ACK) {
      type.expect(!isDone() && acknowledged < sent);
      acknowledged++;
      if (state == State.COPYING) {
        finish(); // Finish now, because the next frame may say that the peer has left.
      }
    } else {
      type.expect(state == State.WAITING);
      startMoving(type == DeviceFrameType.ACCEPT);
    }
  }

  @Override
  public int doWork(long limitBytes) {
    return switch (state) {
      case NEGOTIATING -> offer();
      case EXPORTING ->
          load(requireNonNull(shared), acknowledged, limitBytes) + export() + confirm();
      case COPYING -> chunks.count() == 0 ? finish() : load(pinned(), sent, limitBytes) + copy();
      case WAITING, DONE -> 0;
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
      state = State.WAITING;
    } else {
      startMoving(false);
    }
    return 1;
  }

  /**
   * Starts to copy chunks into a ring, in which the first {@code vacated} have left their buffers.
   */
  private int load(StagingRing ring, long vacated, long limitBytes) {
    int work = 0;
    for (; loaded < Math.min(chunks.count(), vacated + StagingRing.BUFFERS); loaded++, work++) {
      DeviceChunks.Chunk chunk = chunks.get(loaded);
      if (chunk.end() > limitBytes) {
        break;
      }
      ring.load(DeviceChunks.bufferOf(loaded), chunk.memory(), chunk.offset(), chunk.length());
    }
    return work;
  }

  private boolean maySend(StagingRing ring) {
    return sent < Math.min(loaded, acknowledged + StagingRing.BUFFERS)
        && (copiedBytes > 0 || ring.isDone(DeviceChunks.bufferOf(sent)));
  }

  private int export() {
    int work = 0;
    for (; maySend(requireNonNull(shared)) && DeviceFrameType.EXPORT.send(sink); sent++, work++) {
      sink.lane().onExported(chunks.get(sent).length());
    }
    return work;
  }

  private int confirm() {
    return acknowledged == chunks.count() && DeviceFrameType.CONFIRM.send(sink) ? finish() : 0;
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

  @Override
  public void close() {
    super.close();
    if (shared != null) {
      shared.close();
    }
    shared = null;
  }
}
