package io.muster.transport.link.shm;

import io.muster.transport.Frame;
import io.muster.transport.SharedBuffer;
import io.muster.transport.link.SameHostLink;

/** Frames through two {@link Ring}s, one each way. */
final class ShmLink extends SameHostLink {
  private final Ring out;
  private final Ring in;
  private final ShmBuffers sharedBuffers;

  /** How often this rank has gone to sleep. */
  private long sleeps;

  ShmLink(Ring out, Ring in, ShmBuffers sharedBuffers) {
    super(sharedBuffers.peer());
    this.out = out;
    this.in = in;
    this.sharedBuffers = sharedBuffers;
  }

  @Override
  public boolean claim(int payloadBytes, Frame frame) {
    return out.claim(payloadBytes, frame);
  }

  @Override
  public void commit() {
    out.commit();
    onCommitted();
  }

  @Override
  public boolean peek(Frame frame) {
    return in.peek(frame);
  }

  @Override
  public void release() {
    onReleased(in.release());
  }

  @Override
  public void setAsleep(boolean asleep) {
    in.readerSleepVolatile(asleep ? ++sleeps : 0);
  }

  @Override
  protected long peerSleep() {
    return out.readerSleepVolatile();
  }

  @Override
  public SharedBuffer.Factory sharedBufferFactory() {
    return sharedBuffers;
  }

  @Override
  public String transport() {
    return ShmProvider.NAME;
  }

  @Override
  public void close() {
    super.close();
    in.close();
    out.close();
    sharedBuffers.budget().refund(out.fileBytes());
  }
}
