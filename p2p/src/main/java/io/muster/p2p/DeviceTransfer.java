package io.muster.p2p;

import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.core.memory.Device;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.device.DeviceChunks;
import io.muster.transport.device.DeviceReceiver;
import io.muster.transport.device.DeviceSender;
import io.muster.transport.device.Extent;
import io.muster.transport.device.FrameSink;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One direction of the long messages between this rank's device and one peer's, one at a time. */
abstract class DeviceTransfer implements FrameSink {
  private final Lane lane;
  private final int source;
  final int ranks;
  private @Nullable Device device;
  private @Nullable Transfer transfer;

  DeviceTransfer(Lane lane, int source, int ranks) {
    this.lane = lane;
    this.source = source;
    this.ranks = ranks;
  }

  /** Starts a transfer, with the last one's staging rings unless they have been freed. */
  abstract void begin(Device device, List<Extent> extents);

  abstract void take(Frame frame);

  /** Moves a few chunks, and returns the work done. */
  abstract int move();

  abstract boolean isDone();

  /** Frees the staging rings. */
  abstract void close();

  /** Starts on a message. The last one must have ended. */
  final void begin(Transfer next) {
    Device own = requireNonNull(next.device);
    if (!own.equals(device)) {
      close();
      device = own;
    }
    transfer = next;
    begin(own, List.of(Extent.of(next.memory(), 0, next.totalBytes)));
  }

  /** Returns the message that is under way. */
  final @Nullable Transfer current() {
    return transfer == null || transfer.isDone() ? null : transfer;
  }

  /** Takes a frame, unless its message has ended. A failure ends the message. */
  final void onFrame(Frame frame) {
    Transfer own = current();
    if (own != null && own.id == frame.sequence()) {
      try {
        take(frame);
        if (isDone()) {
          finish(own);
        }
      } catch (MusterException e) {
        own.failOn(e);
      }
    }
  }

  /** Moves the message on, and ends it when it is done or has failed. Returns the work done. */
  final int doWork() {
    Transfer own = requireNonNull(current());
    try {
      int work = move();
      if (isDone()) {
        finish(own);
      }
      return work;
    } catch (IllegalStateException | MusterException e) {
      own.failOn(e);
      return 1;
    }
  }

  private void finish(Transfer own) {
    own.movedBytes = own.totalBytes;
    own.finish(source);
  }

  @Override
  public final Lane lane() {
    return lane;
  }

  @Override
  public final @Nullable Frame claim(int length) {
    Transfer own = requireNonNull(transfer);
    return lane.claimPushed(P2pFrameType.DEVICE.ordinal(), length, own.id, own.tag);
  }

  /** The messages that leave. */
  static final class Out extends DeviceTransfer {
    private @Nullable DeviceSender sender;

    Out(Lane lane, int source, int ranks) {
      super(lane, source, ranks);
    }

    @Override
    void begin(Device device, List<Extent> extents) {
      if (sender == null) {
        sender = new DeviceSender(this, device, DeviceChunks.maxChunkBytes(ranks));
      }
      sender.begin(extents);
    }

    @Override
    void take(Frame frame) {
      requireNonNull(sender).onFrame(frame);
    }

    @Override
    int move() {
      return requireNonNull(sender).doWork(Long.MAX_VALUE);
    }

    @Override
    boolean isDone() {
      return requireNonNull(sender).isDone();
    }

    @Override
    void close() {
      if (sender != null) {
        sender.close();
      }
      sender = null;
    }
  }

  /** The messages that arrive. */
  static final class In extends DeviceTransfer {
    private @Nullable DeviceReceiver receiver;

    In(Lane lane, int source, int ranks) {
      super(lane, source, ranks);
    }

    @Override
    void begin(Device device, List<Extent> extents) {
      if (receiver == null) {
        receiver = new DeviceReceiver(this, device, DeviceChunks.maxChunkBytes(ranks));
      }
      receiver.begin(extents);
    }

    @Override
    void take(Frame frame) {
      requireNonNull(receiver).onFrame(frame);
    }

    @Override
    int move() {
      return requireNonNull(receiver).doWork(Long.MAX_VALUE);
    }

    @Override
    boolean isDone() {
      return requireNonNull(receiver).isDone();
    }

    @Override
    void close() {
      if (receiver != null) {
        receiver.close();
      }
      receiver = null;
    }
  }
}
