package io.muster.collectives;

import io.muster.core.memory.Device;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.device.DeviceChunks;
import io.muster.transport.device.DeviceReceiver;
import io.muster.transport.device.DeviceSender;
import io.muster.transport.device.FrameSink;
import io.muster.transport.wire.WireException;
import org.jspecify.annotations.Nullable;

/** The transfers to and from one peer in a collective on a device. */
final class DevicePeer implements FrameSink, AutoCloseable {
  private static final int MAX_FRAMES_PER_CYCLE = 8;

  final DeviceSender sender;
  final DeviceReceiver receiver;
  final int index;
  private final ChunkChannel channel;

  DevicePeer(ChunkChannel channel, int index, Device device, int slots) {
    this.channel = channel;
    this.index = index;
    sender = new DeviceSender(this, device, DeviceChunks.maxChunkBytes(slots));
    receiver = new DeviceReceiver(this, device, DeviceChunks.maxChunkBytes(slots));
  }

  @Override
  public Lane lane() {
    return channel.lane(index);
  }

  @Override
  public @Nullable Frame claim(int length) {
    return channel.claim(index, CollectiveFrameType.DEVICE, length);
  }

  boolean isDone() {
    return sender.isDone() && receiver.isDone();
  }

  /** Hands over the frames that have come, and returns how many. */
  int dispatchFrames() {
    int work = 0;
    for (Frame frame;
        work < MAX_FRAMES_PER_CYCLE
            && !isDone()
            && (frame = channel.peek(index, CollectiveFrameType.DEVICE)) != null;
        work++) {
      try {
        if (DeviceSender.isAnswer(frame)) {
          sender.onFrame(frame);
        } else {
          receiver.onFrame(frame);
        }
      } catch (WireException e) {
        lane().fail(String.valueOf(e.getMessage()));
      }
      channel.release(index);
    }
    return work;
  }

  @Override
  public void close() {
    sender.close();
    receiver.close();
  }
}
