package io.muster.transport.link.aeron;

import io.aeron.ExclusivePublication;
import io.aeron.Publication;
import io.aeron.logbuffer.BufferClaim;
import io.muster.transport.Frame;
import io.muster.transport.PeerAddress;
import io.muster.transport.link.SameHostLink;

/** Frames through two Aeron IPC logs, one each way. */
final class IpcLink extends SameHostLink {
  private final IpcDriver driver;
  private final ExclusivePublication publication;
  private final IpcReader reader;
  private final BufferClaim claim = new BufferClaim();
  private final TermSegments terms = new TermSegments();
  private boolean claimed;

  IpcLink(IpcDriver driver, ExclusivePublication publication, IpcReader reader, PeerAddress peer) {

    super(peer);
    this.driver = driver;
    this.publication = publication;
    this.reader = reader;
  }

  @Override
  public boolean claim(int payloadBytes, Frame frame) {
    if (claimed) {
      claim.abort(); // Filling it threw. Left open, it would hold up the log for ever.
    }
    int length = Fragments.length(payloadBytes);
    claimed = tryClaim(length);
    if (!claimed) {
      driver.pump();
      claimed = tryClaim(length);
    }
    if (claimed) {
      frame.pointAtRoom(
          terms.segmentOf(claim.buffer()),
          Fragments.frameStart(claim.buffer().wrapAdjustment() + claim.offset(), length),
          payloadBytes);
    }
    return claimed;
  }

  private boolean tryClaim(int length) {
    long position;
    do {
      position = publication.tryClaim(length, claim);
    } while (position == Publication.ADMIN_ACTION);
    return position > 0;
  }

  @Override
  public void commit() {
    claim.commit();
    onCommitted();
    claimed = false;
  }

  @Override
  public boolean peek(Frame frame) {
    return reader.peek(frame);
  }

  @Override
  public void release() {
    onReleased(reader.release());
  }

  @Override
  protected long peerSleep() {
    return reader.peerSleep();
  }

  @Override
  public String transport() {
    return IpcProvider.NAME;
  }

  @Override
  public void close() {
    super.close();
    reader.close();
    driver.revoke(publication);
  }
}
