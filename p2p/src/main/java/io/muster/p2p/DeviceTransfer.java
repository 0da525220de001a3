package io.muster.p2p;

import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.core.memory.Device;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.device.DeviceChunks;
import io.muster.transport.device.DeviceEndpoint;
import io.muster.transport.device.DeviceReceiver;
import io.muster.transport.device.DeviceSender;
import io.muster.transport.device.Extent;
import io.muster.transport.device.FrameSink;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One direction of the long messages between this rank's device and one peer's, one at a time. */
final class DeviceTransfer implements FrameSink {
  private final Lane lane;

  /** The rank that sends in this direction. */
  private final int source;

  private final int ranks;

  /** Kept from one message to the next, with its staging rings, while the device is the same. */
  private @Nullable DeviceEndpoint endpoint;

  private @Nullable Device device;

  /** The message that is under way, or the last one. */
  private @Nullable Transfer transfer;

  DeviceTransfer(Lane lane, int source, int ranks) {
    this.lane = lane;
    this.source = source;
    this.ranks = ranks;
  }

  /** Starts on a message. */
  void begin(Transfer next) {
    assert current() == null : "the last message must have ended";
    Device own = requireNonNull(next.device);
    if (endpoint == null || !own.equals(device)) {
      close();
      device = own;
      int chunkBytes = DeviceChunks.maxChunkBytes(ranks);
      endpoint =
          next.isSend
              ? new DeviceSender(this, own, chunkBytes)
              : new DeviceReceiver(this, own, chunkBytes);
    }
    transfer = next;
    endpoint.begin(List.of(Extent.of(next.memory(), 0, next.totalBytes)));
  }

  /** Returns the message that is under way, if there is one. */
  @Nullable Transfer current() {
    return transfer == null || transfer.isDone() ? null : transfer;
  }

  /** Takes a frame, unless its message has ended. A failure ends the message. */
  void onFrame(Frame frame) {
    Transfer own = current();
    if (own != null && own.id == frame.sequence()) {
      try {
        requireNonNull(endpoint).onFrame(frame);
        finishIfDone(own);
      } catch (MusterException e) {
        own.failOn(e);
      }
    }
  }

  /** Moves the message on, and ends it when it is done or has failed. Returns the work done. */
  int doWork() {
    Transfer own = requireNonNull(current());
    try {
      int work = requireNonNull(endpoint).doWork(Long.MAX_VALUE);
      finishIfDone(own);
      return work;
    } catch (IllegalStateException | MusterException e) {
      own.failOn(e);
      return 1;
    }
  }

  private void finishIfDone(Transfer own) {
    if (requireNonNull(endpoint).isDone()) {
      own.movedBytes = own.totalBytes;
      own.finish(source);
    }
  }

  @Override
  public Lane lane() {
    return lane;
  }

  @Override
  public @Nullable Frame claim(int length) {
    Transfer own = requireNonNull(transfer);
    return lane.claimPushed(P2pFrameType.DEVICE.ordinal(), length, own.id, own.tag);
  }

  /** Frees the staging rings, and unmaps the peer's. */
  void close() {
    if (endpoint != null) {
      endpoint.close();
    }
    endpoint = null;
  }
}
