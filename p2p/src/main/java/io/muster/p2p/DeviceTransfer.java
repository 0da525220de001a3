package io.muster.p2p;

import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.core.memory.Device;
import io.muster.transport.Frame;
import io.muster.transport.FrameType;
import io.muster.transport.Lane;
import io.muster.transport.parcel.DeviceReceiver;
import io.muster.transport.parcel.DeviceSender;
import io.muster.transport.parcel.Extent;
import io.muster.transport.parcel.FrameSink;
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

  /** Starts a shipment, with the last one's trays unless they have been freed. */
  abstract void begin(Device device, List<Extent> runs);

  abstract void take(Frame frame);

  /** Moves a few parcels, and returns the work done. */
  abstract int move();

  abstract boolean isDone();

  /** Frees the trays. */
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
    return lane.claim(FrameType.FREIGHT, length, own.id, own.tag);
  }

  /** The messages that leave. */
  static final class Out extends DeviceTransfer {
    private @Nullable DeviceSender shipper;

    Out(Lane lane, int source, int ranks) {
      super(lane, source, ranks);
    }

    @Override
    void begin(Device device, List<Extent> runs) {
      if (shipper == null) {
        shipper = new DeviceSender(this, device, ranks);
      }
      shipper.begin(runs);
    }

    @Override
    void take(Frame frame) {
      requireNonNull(shipper).onFrame(frame);
    }

    @Override
    int move() {
      return requireNonNull(shipper).doWork(Long.MAX_VALUE);
    }

    @Override
    boolean isDone() {
      return requireNonNull(shipper).isDone();
    }

    @Override
    void close() {
      if (shipper != null) {
        shipper.close();
      }
      shipper = null;
    }
  }

  /** The messages that arrive. */
  static final class In extends DeviceTransfer {
    private @Nullable DeviceReceiver consignee;

    In(Lane lane, int source, int ranks) {
      super(lane, source, ranks);
    }

    @Override
    void begin(Device device, List<Extent> runs) {
      if (consignee == null) {
        consignee = new DeviceReceiver(this, device, ranks);
      }
      consignee.begin(runs);
    }

    @Override
    void take(Frame frame) {
      requireNonNull(consignee).onFrame(frame);
    }

    @Override
    int move() {
      return requireNonNull(consignee).doWork(Long.MAX_VALUE);
    }

    @Override
    boolean isDone() {
      return requireNonNull(consignee).isDone();
    }

    @Override
    void close() {
      if (consignee != null) {
        consignee.close();
      }
      consignee = null;
    }
  }
}
