package io.muster.transport.link;

import io.aeron.ExclusivePublication;
import io.aeron.Publication;
import io.aeron.logbuffer.BufferClaim;
import io.muster.core.memory.Span;
import io.muster.transport.Frame;
import java.io.IOException;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;

/**
 * Frames through two Aeron IPC logs, one each way.
 *
 * <p>Shared memory cannot wake a thread, so the socket that the link was agreed on stays open as a
 * doorbell. A rank says in shared memory that it sleeps, then looks for frames once more; a peer
 * writes frames, then looks whether the rank sleeps. With a fence on each side, one sees the other.
 */
final class IpcLink implements SocketLink {
  /**
   * A peer that sleeps for lack of room has far more than this unread, so less is not worth a
   * fence.
   */
  private static final int NEWS_BYTES = 8192;

  private final IpcDriver driver;
  private final ExclusivePublication publication;
  private final IpcReader reader;
  private final SocketChannel doorbell;
  private final PeerMemory peerMemory;
  private final BufferClaim claim = new BufferClaim();
  private final Terms terms = new Terms();
  private final ByteBuffer rings = ByteBuffer.allocateDirect(64);

  private boolean claimed;
  private int unannouncedBytes;
  private long lastRungSleep;
  private boolean doorbellEnded;

  IpcLink(
      IpcDriver driver,
      ExclusivePublication publication,
      IpcReader reader,
      SocketChannel doorbell,
      PeerMemory peerMemory) {
    this.peerMemory = peerMemory;
    this.driver = driver;
    this.publication = publication;
    this.reader = reader;
    this.doorbell = doorbell;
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
    unannouncedBytes = NEWS_BYTES;
    claimed = false;
  }

  @Override
  public boolean peek(Frame frame) {
    return reader.peek(frame);
  }

  @Override
  public void release() {
    unannouncedBytes += reader.release();
  }

  @Override
  public boolean flush() {
    if (unannouncedBytes < NEWS_BYTES) {
      return true;
    }
    unannouncedBytes = 0;
    VarHandle.fullFence();
    long sleep = reader.peerSleep();
    if (sleep != 0 && sleep != lastRungSleep) {
      lastRungSleep = sleep;
      try {
        doorbell.write(rings.clear().limit(1));
      } catch (IOException peerGone) {
        // The control plane reports that.
      }
    }
    return true;
  }

  @Override
  public boolean sharesHost() {
    return true;
  }

  @Override
  public boolean isNear() {
    return peerMemory.isNear();
  }

  @Override
  public boolean borrow(long address, Span target) {
    return peerMemory.read(address, target);
  }

  @Override
  public String transport() {
    return "ipc";
  }

  @Override
  public SocketChannel socket() {
    return doorbell;
  }

  @Override
  public int interest() {
    return doorbellEnded ? 0 : SelectionKey.OP_READ;
  }

  @Override
  public void onReady() {
    try {
      doorbellEnded = doorbell.read(rings.clear()) < 0;
    } catch (IOException peerGone) {
      doorbellEnded = true;
    }
  }

  @Override
  public void close() {
    Sockets.close(doorbell);
    reader.close();
    driver.revoke(publication);
  }
}
