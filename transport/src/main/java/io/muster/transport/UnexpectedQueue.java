package io.muster.transport;

import io.muster.core.memory.BufferPool;
import java.util.ArrayDeque;
import org.jspecify.annotations.Nullable;

/**
 * Copies of one lane's pulled frames that stood in the way of other frames in the link. Senders
 * keep to windows that are smaller than its capacity, so only a faulty peer can fill it.
 */
final class UnexpectedQueue {

  private final ArrayDeque<Frame> frames = new ArrayDeque<>();

  /** Released copies, which are used again with other buffers. */
  private final ArrayDeque<Frame> spare = new ArrayDeque<>();

  private final BufferPool buffers;

  UnexpectedQueue(BufferPool buffers) {
    this.buffers = buffers;
  }

  /** Adds a copy, or returns false if the queue is full. */
  boolean offer(Frame frame) {
    if (frames.size() == Lane.MAX_UNEXPECTED_FRAMES) {
      return false;
    }
    Frame copy = spare.isEmpty() ? new Frame() : spare.pop();
    copy.pointAtRoom(buffers.take(Frame.footprint(frame.length())), 0, 0);
    copy.copyFrame(frame);
    frames.add(copy);
    return true;
  }

  @Nullable Frame peek() {
    return frames.peek();
  }

  /** Drops the first copy, or returns false if there is none. */
  boolean release() {
    Frame first = frames.poll();
    if (first != null) {
      buffers.release(first);
      spare.push(first);
    }
    return first != null;
  }
}
