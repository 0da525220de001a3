package io.muster.transport.link.shm;

import io.muster.transport.Frame;
import io.muster.transport.PeerAddress;
import io.muster.transport.link.SameHostLink;
import io.muster.transport.link.ShmBudget;

/** Frames through two {@link Ring}s, one each way. */
final class ShmLink extends SameHostLink {
  private final Ring out;
  private final Ring in;
  private final ShmBudget budget;

  /** How often this rank has gone to sleep. */
  private long sleeps;

  ShmLink(Ring out, Ring in, PeerAddress peer, ShmBudget budget) {
    super(peer);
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
  protected long peerSleep() {
    return out.readerSleepVolatile();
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
    budget.refund(out.fileBytes());
  }
}
