package io.muster.transport.link;

import io.muster.transport.Frame;
import io.muster.transport.SharedBuffer;
import java.nio.channels.SocketChannel;

/** Frames through two {@link Ring}s, one each way. */
final class ShmLink extends HostLink {
  private final Ring out;
  private final Ring in;
  private final ShmBuffers boards;
  private long sleeps;

  ShmLink(Ring out, Ring in, ShmBuffers boards, SocketChannel doorbell) {
    super(doorbell, boards.peer());
    this.out = out;
    this.in = in;
    this.boards = boards;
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
  public SharedBuffer.Maker boardMaker() {
    return boards;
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
    boards.budget().refund(out.fileBytes());
  }
}
