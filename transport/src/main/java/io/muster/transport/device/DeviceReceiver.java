package io.muster.transport.device;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.Device;
import io.muster.core.memory.StagingRing;
import io.muster.transport.Frame;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Takes one transfer after another from one peer's {@link DeviceSender}.
 *
 * <p>Invariant: {@code acknowledged <= placed <= unloaded <= arrived}.
 */
public final class DeviceReceiver extends DeviceEndpoint {
  /** The handle of the staging ring that the peer offered last. */
  private byte[] offeredHandle = new byte[0];

  /** The handle from which {@link #imported} was mapped, or could not be. */
  private byte[] importedHandle = new byte[0];

  /** The peer's staging ring. It stays mapped for later transfers. */
  private @Nullable StagingRing imported;

  /** The chunks that have reached a staging ring. */
  private long arrived;

  /** The chunks whose copy out of the staging ring has begun. */
  private long unloaded;

  /** The chunks whose copy has ended, so that they are in their place. */
  private long placed;

  private long placedBytes;

  /** Creates a receiver. The peer must use the same {@link DeviceChunks#maxChunkBytes}. */
  public DeviceReceiver(FrameSink sink, Device device, int maxChunkBytes) {
    super(sink, device, maxChunkBytes);
  }

  @Override
  public void begin(List<Extent> extents) {
    super.begin(extents);
    state = State.WAITING;
    arrived = 0;
    unloaded = 0;
    placed = 0;
    placedBytes = 0;
  }

  /** Returns how many bytes of the transfer are in their place. */
  public long placedBytes() {
    return placedBytes;
  }

  @Override
  public void onFrame(Frame frame) {
    DeviceFrameType type = DeviceFrameType.of(frame);
    boolean hasRoom = arrived < Math.min(chunks.count(), acknowledged + StagingRing.BUFFERS);
    int length = frame.length();
    switch (type) {
      case OFFER -> {
        type.expect(state == State.WAITING && (length == 0 || length == StagingRing.HANDLE_BYTES));
        onOffer(frame.toByteArray());
      }
      case EXPORT -> {
        type.expect(state == State.EXPORTING && hasRoom);
        sink.lane().onRemoteRead(chunks.get(arrived++).length());
      }
      case BYTES -> {
        type.expect(state == State.COPYING && hasRoom);
        type.expect(length <= chunks.get(arrived).length() - copiedBytes);
        onBytes(frame);
      }
      default -> {
        type.expect(type == DeviceFrameType.CONFIRM && state == State.EXPORTING);
        type.expect(acknowledged == chunks.count());
        end();
      }
    }
  }

  private void onOffer(byte[] handle) {
    if (handle.length == 0) {
      startMoving(false);
    } else {
      offeredHandle = handle;
      state = State.NEGOTIATING;
    }
  }

  private void onBytes(Frame frame) {
    frame.copyTo(pinned().buffer(DeviceChunks.bufferOf(arrived)), copiedBytes);
    copiedBytes += frame.length();
    if (copiedBytes == chunks.get(arrived).length()) {
      copiedBytes = 0;
      arrived++;
    }
  }

  @Override
  public int doWork(long limitBytes) {
    return switch (state) {
      case NEGOTIATING -> answer();
      case EXPORTING -> readRemote(limitBytes) + acknowledge();
      case COPYING -> (arrived == 0 ? 0 : place(pinned(), limitBytes)) + acknowledge() + finish();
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
    startMoving(imported != null);
    return 1;
  }

  private int readRemote(long limitBytes) {
    try {
      return place(requireNonNull(imported), limitBytes);
    } catch (StagingRing.Unreadable e) {
      // The peer has most likely died. If not, it is still the link that has failed.
      sink.lane().fail("its device memory cannot be read: " + e.getMessage());
      state = State.WAITING;
      return 0;
    }
  }

  private int place(StagingRing ring, long limitBytes) {
    long before = unloaded + placed;
    for (; unloaded < arrived && chunks.get(unloaded).end() <= limitBytes; unloaded++) {
      DeviceChunks.Chunk chunk = chunks.get(unloaded);
      ring.unload(DeviceChunks.bufferOf(unloaded), chunk.memory(), chunk.offset(), chunk.length());
    }
    for (; placed < unloaded && ring.isDone(DeviceChunks.bufferOf(placed)); placed++) {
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

  private void unmap() {
    if (imported != null) {
      imported.close();
    }
    imported = null;
    importedHandle = new byte[0];
  }

  @Override
  public void close() {
    super.close();
    unmap();
  }
}
