package io.muster.transport.chunk;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.Device;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.StagingRing;
import io.muster.transport.Frame;
import io.muster.transport.RemoteKey;
import io.muster.transport.RemoteMemory;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** One end of the transfers in one direction between two ranks. It runs one at a time. */
public abstract sealed class ChunkEndpoint implements AutoCloseable
    permits ChunkSender, ChunkReceiver {
  /**
   * How many chunks may be under way at once. Each has a <em>slot</em>, and they take the slots in
   * turn.
   */
  static final int SLOTS = StagingRing.BUFFERS;

  /** The bytes of the next transfer, which the caller sets before it begins. */
  public final Extents extents = new Extents();

  final FrameSink sink;
  final TransferOptions options;

  /** For each slot, where in the transfer its chunk ends. */
  final long[] ends = new long[SLOTS];

  /** For each slot, the key of its chunk, if that goes by reference. */
  final RemoteKey[] keys = new RemoteKey[SLOTS];

  /** How the references of this transfer are exported or read. */
  RemoteMemory remote = RemoteMemory.NONE;

  boolean isOnDevice;
  boolean done = true;

  /** How many bytes the receiver has acknowledged. */
  long acknowledged;

  /** Kept from one transfer to the next while the device is the same. */
  private @Nullable DeviceStaging staging;

  ChunkEndpoint(FrameSink sink, TransferOptions options) {
    this.sink = sink;
    this.options = options;
    Arrays.setAll(keys, _ -> new RemoteKey());
  }

  /**
   * Starts a transfer. The last one must be done, or have been ended on a device that is now idle.
   */
  final void restart() {
    assert done : "a transfer begins before the last one has ended";
    Device device = extents.device();
    isOnDevice = device != null;
    if (device != null && (staging == null || !staging.device.equals(device))) {
      closeStaging();
      staging = new DeviceStaging(device, options);
    }
    done = false;
    acknowledged = 0;
  }

  final DeviceStaging deviceStaging() {
    return requireNonNull(staging);
  }

  static int slot(long chunk) {
    return (int) (chunk % SLOTS);
  }

  /** Takes a frame from the other end. */
  public abstract void onFrame(Frame frame);

  /**
   * Moves a few chunks, and returns the work done.
   *
   * @param limitBytes how many of the transfer's first bytes a sender may read, or a receiver on a
   *     device write
   */
  public abstract int doWork(long limitBytes);

  /** Returns whether no transfer is under way. */
  public final boolean isDone() {
    return done;
  }

  /** Returns whether a transfer is under way that may be waiting for a device. */
  public final boolean usesDevice() {
    return !done && isOnDevice;
  }

  /** Ends the transfer, done or not, and lets go of its tensors. */
  public void end() {
    done = true;
    remote = RemoteMemory.NONE;
    extents.set(HostMemory.EMPTY, 0, 0);
  }

  /** Frees what it holds on a device, and unmaps the peer's. */
  @Override
  public final void close() {
    end();
    closeStaging();
  }

  private void closeStaging() {
    if (staging != null) {
      staging.close();
      staging = null;
    }
  }
}
