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
    LENDING,
    COPYING,
    DONE
  }

  private static final int FRAMES_PER_CYCLE = 8;

  private final FrameSink channel;
  private final Device device;
  private final int maxChunkBytes;
  private StagingRing.@Nullable Shared shared;
  private StagingRing.@Nullable Pinned pinned;
  private State state = State.DONE;
  private List<Extent> runs = List.of();
  private DeviceChunks chunks = DeviceChunks.NONE;

  // Chunks whose copy into the staging ring has begun, that have been sent, and that are in their
  // place.
  private long loaded;
  private long sent;
  private long acknowledged;

  /** How much of the next chunk has crossed the link. */
  private int copiedBytes;

  /** Creates a shipper for a group of this many ranks, which the peer must agree on. */
  public DeviceSender(FrameSink channel, Device device, int maxChunkBytes) {
    this.channel = channel;
    this.device = device;
    this.maxChunkBytes = maxChunkBytes;
  }

  /** Returns whether a frame answers a shipper, rather than coming from one. */
  public static boolean isAnswer(Frame frame) {
    return DeviceFrameType.of(frame).compareTo(DeviceFrameType.ACCEPT) >= 0;
  }

  /** Starts a transfer. The last one must be done, or the device have settled. */
  public void begin(List<Extent> runs) {
    this.runs = runs;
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
    DeviceFrameType word = DeviceFrameType.of(frame);
    if (word == DeviceFrameType.ACK) {
      word.expect(acknowledged < sent);
      acknowledged++;
      if (state == State.COPYING) {
        finish(); // At once, as the next frame may say that the peer has left.
      }
    } else {
      word.expect(state == State.OFFERED);
      cut(word == DeviceFrameType.ACCEPT);
    }
  }

  private void cut(boolean lent) {
    state = lent ? State.LENDING : State.COPYING;
    chunks = DeviceChunks.cut(runs, maxChunkBytes, lent);
  }

  /** Moves a few chunks, given how many bytes of the transfer are ready. Returns the work done. */
  public int doWork(long readyBytes) {
    return switch (state) {
      case OFFERING -> offer();
      case LENDING -> load(requireNonNull(shared), acknowledged, readyBytes) + lend() + finish();
      case COPYING -> chunks.count() == 0 ? finish() : load(pinned(), sent, readyBytes) + copy();
      case OFFERED, DONE -> 0;
    };
  }

  private int offer() {
    Lane lane = channel.lane();
    if (!lane.isOpen()) {
      lane.prepare();
      return 0;
    }
    boolean worthLending = lane.sharesHost() && runs.stream().anyMatch(run -> run.length() > 0);
    if (worthLending && shared == null) {
      shared = device.newSharedStagingRing(maxChunkBytes);
    }
    byte[] handle = worthLending && shared != null ? shared.handle() : new byte[0];
    Frame frame = DeviceFrameType.OFFER.claim(channel, handle.length);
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
      DeviceChunks.Parcel chunk = chunks.get(loaded);
      if (chunk.end() > readyBytes) {
        break;
      }
      stagingRing.load(DeviceChunks.slotOf(loaded), chunk.memory(), chunk.offset(), chunk.length());
    }
    return work;
  }

  private boolean maySend(StagingRing stagingRing) {
    return sent < Math.min(loaded, acknowledged + StagingRing.BUFFERS)
        && (copiedBytes > 0 || stagingRing.isDone(DeviceChunks.slotOf(sent)));
  }

  private int lend() {
    int work = 0;
    for (; maySend(requireNonNull(shared)) && DeviceFrameType.EXPORT.say(channel); sent++, work++) {
      channel.lane().onExported(chunks.get(sent).length());
    }
    return work;
  }

  private int copy() {
    int work = 0;
    for (; work < FRAMES_PER_CYCLE && maySend(pinned()); work++) {
      int left = chunks.get(sent).length() - copiedBytes;
      Frame frame = DeviceFrameType.BYTES.claim(channel, Math.min(left, Frame.MAX_PAYLOAD_BYTES));
      if (frame == null) {
        break;
      }
      frame.copyFrom(pinned().buffer(DeviceChunks.slotOf(sent)), copiedBytes);
      copiedBytes += frame.length();
      if (frame.length() == left) {
        copiedBytes = 0;
        sent++;
      }
      channel.lane().commit();
    }
    return work;
  }

  private int finish() {
    if (acknowledged < chunks.count()
        || (state == State.LENDING && !DeviceFrameType.SEAL.say(channel))) {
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
