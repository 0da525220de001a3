package io.muster.collectives;

import io.muster.core.memory.SharedHeap;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.chunk.ChunkReceiver;
import io.muster.transport.chunk.ChunkSender;
import io.muster.transport.chunk.FrameSink;
import io.muster.transport.chunk.TransferOptions;
import io.muster.transport.wire.WireException;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/** The transfers to and from one peer in a collective that copies ranges of bytes. */
final class PeerTransfers implements FrameSink, AutoCloseable {
  private static final int MAX_FRAMES_PER_CYCLE = 8;

  final ChunkSender sender;
  final ChunkReceiver receiver;
  final int index;

  private final ChunkChannel channel;

  PeerTransfers(
      ChunkChannel channel,
      int index,
      TransferOptions options,
      SharedHeap heap,
      LongConsumer beforeWrite) {
    this.channel = channel;
    this.index = index;
    sender = new ChunkSender(this, options, heap);
    receiver = new ChunkReceiver(this, options, beforeWrite);
  }

  @Override
  public Lane lane() {
    return channel.lane(index);
  }

  @Override
  public @Nullable Frame claim(int length) {
    return channel.claim(index, CollectiveFrameType.TRANSFER, length);
  }

  boolean isDone() {
    return sender.isDone() && receiver.isDone();
  }

  /**
   * Moves a few chunks in each direction, each within its {@linkplain ChunkEndpoint#doWork limit},
   * and returns the work done.
   */
  int doWork(long sendLimit, long receiveLimit) {
    return sender.doWork(sendLimit) + dispatchFrames() + receiver.doWork(receiveLimit);
  }

  private int dispatchFrames() {
    int work = 0;
    for (Frame frame;
        work < MAX_FRAMES_PER_CYCLE
            && !isDone()
            && (frame = channel.peek(index, CollectiveFrameType.TRANSFER)) != null;
        work++) {
      try {
        (ChunkSender.isAnswer(frame) ? sender : receiver).onFrame(frame);
      } catch (WireException e) {
        lane().fail(String.valueOf(e.getMessage()));
      }
      channel.release(index);
    }
    return work;
  }

  /** Stops both transfers, done or not, and lets go of their tensors. */
  void end() {
    sender.end();
    receiver.end();
  }

  @Override
  public void close() {
    sender.close();
    receiver.close();
  }
}
