package io.muster.transport.link;

import io.muster.transport.Contact;
import io.muster.transport.Frame;
import java.nio.channels.SocketChannel;

/** Frames through two {@link Ring}s, one each way. */
final class RingLink extends HostLink {
  private final Ring out;
  private final Ring in;
  private final ShmBudget budget;
  private long sleeps;

  RingLink(Ring out, Ring in, ShmBudget budget, SocketChannel doorbell, Contact peer) {
    super(doorbell, peer);
    this.out = out;
    this.in = in;
    this.budget = budget;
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
  long peerSleep() {
    return out.readerSleepVolatile();
  }

  @Override
  public String transport() {
    return "shm";
  }

  @Override
  public void close() {
    super.close();
    in.close();
    out.close();
    budget.refund(out.fileBytes());
  }
}
