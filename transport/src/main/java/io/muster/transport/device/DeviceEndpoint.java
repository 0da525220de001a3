package io.muster.transport.device;

import io.muster.core.memory.Device;
import io.muster.core.memory.StagingRing;
import io.muster.transport.Frame;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One end of the transfers in one direction between two devices. It runs one transfer at a time.
 */
public abstract sealed class DeviceEndpoint implements AutoCloseable
    permits DeviceSender, DeviceReceiver {
  enum State {
    /** This end must send the offer, or its answer to the offer. */
    NEGOTIATING,
    /** This end waits for the offer, or for the answer to its own. */
    WAITING,
    /** The receiver reads the chunks from the sender's staging ring. */
    EXPORTING,
    /** The chunks cross the link. */
    COPYING,
    DONE
  }

  final FrameSink sink;
  final Device device;
  final int maxChunkBytes;
  State state = State.DONE;
  List<Extent> extents = List.of();
  DeviceChunks chunks = DeviceChunks.NONE;

  /** The chunks that the receiver has acknowledged. */
  long acknowledged;

  /** How much of the next chunk has crossed the link. */
  int copiedBytes;

  private StagingRing.@Nullable Pinned pinned;

  DeviceEndpoint(FrameSink sink, Device device, int maxChunkBytes) {
    this.sink = sink;
    this.device = device;
    this.maxChunkBytes = maxChunkBytes;
  }

  /** Starts a transfer. The last one must be done, or the device idle. */
  public void begin(List<Extent> extents) {
    end();
    this.extents = extents;
    acknowledged = 0;
    copiedBytes = 0;
  }

  /** Takes a frame from the other end. */
  public abstract void onFrame(Frame frame);

  /**
   * Moves a few chunks, and returns the work done.
   *
   * @param limitBytes how many of the transfer's first bytes may be read by a sender, or written by
   *     a receiver
   */
  public abstract int doWork(long limitBytes);

  /** Ends the negotiation, which has decided how large the chunks are. */
  final void startMoving(boolean exported) {
    state = exported ? State.EXPORTING : State.COPYING;
    chunks =
        new DeviceChunks(
            extents, exported ? maxChunkBytes : DeviceChunks.pinnedBytes(maxChunkBytes));
  }

  /** Returns the staging ring for chunks that cross the link, which is made at its first use. */
  final StagingRing.Pinned pinned() {
    if (pinned == null) {
      pinned = device.newPinnedStagingRing(DeviceChunks.pinnedBytes(maxChunkBytes));
    }
    return pinned;
  }

  /** Ends the transfer if every chunk is acknowledged, and returns the work done. */
  final int finish() {
    if (acknowledged < chunks.count()) {
      return 0;
    }
    end();
    return 1;
  }

  /** Ends the transfer, done or not, and lets go of its tensors. */
  public final void end() {
    extents = List.of();
    chunks = DeviceChunks.NONE;
    state = State.DONE;
  }

  /** Returns whether no transfer is under way. Only then can a receiver trust what it has read. */
  public final boolean isDone() {
    return state == State.DONE;
  }

  /** Frees the staging rings. */
  @Override
  public void close() {
    end();
    if (pinned != null) {
      pinned.close();
    }
    pinned = null;
  }
}
