package io.muster.transport.link;

import io.muster.core.memory.Span;
import io.muster.transport.PeerAddress;
import io.muster.transport.host.HostIdentity;
import java.io.IOException;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;

/**
 * A link through this host's memory.
 *
 * <p>Shared memory cannot wake a thread, so the socket on which the link was agreed stays open as a
 * <em>doorbell</em>. A rank says in shared memory that it sleeps, and then looks for frames once
 * more. A peer writes frames, and then looks whether the rank sleeps. With a fence between the two
 * steps on each side, at least one sees the other, so no wake-up is lost.
 *
 * <p>A rank numbers its sleeps, so that a peer rings only once for each.
 */
public abstract class SameHostLink implements SocketLink {
  /**
   * How many bytes must be released before the peer is worth a fence and a wake-up. A peer that
   * sleeps for lack of room has far more than this unread.
   */
  private static final int WAKE_THRESHOLD_BYTES = 8192;

  private final SocketChannel doorbell;
  private final CrossMemoryAttach crossMemory;
  private final ByteBuffer doorbellBytes = ByteBuffer.allocateDirect(64);

  /** The bytes released since the last look at the peer. A commit counts as the whole threshold. */
  private int unsignalledBytes;

  /** The number of the peer's sleep for which the doorbell was last rung. */
  private long lastRungSleep;

  /** Whether the peer has closed the socket, which would otherwise end every sleep at once. */
  private boolean doorbellEnded;

  protected SameHostLink(SocketChannel doorbell, PeerAddress peer) {
    this.doorbell = doorbell;
    crossMemory = new CrossMemoryAttach(HostIdentity.pidOf(peer));
  }

  /** Returns zero if the peer is awake, else the number of its sleep. */
  protected abstract long peerSleep();

  protected final void onCommitted() {
    unsignalledBytes = WAKE_THRESHOLD_BYTES;
  }

  protected final void onReleased(int bytes) {
    unsignalledBytes += bytes;
  }

  @Override
  public final boolean flush() {
    if (unsignalledBytes < WAKE_THRESHOLD_BYTES) {
      return true;
    }
    unsignalledBytes = 0;
    VarHandle.fullFence();
    long sleep = peerSleep();
    if (sleep != 0 && sleep != lastRungSleep) {
      lastRungSleep = sleep;
      try {
        doorbell.write(doorbellBytes.clear().limit(1));
      } catch (IOException peerGone) {
        // The control plane reports that.
      }
    }
    return true;
  }

  @Override
  public final boolean sharesHost() {
    return true;
  }

  @Override
  public final boolean supportsRemoteRead() {
    return crossMemory.supportsRemoteRead();
  }

  @Override
  public final boolean readRemote(long address, Span target) {
    return crossMemory.read(address, target);
  }

  @Override
  public final SocketChannel socket() {
    return doorbell;
  }

  @Override
  public final int interest() {
    return doorbellEnded ? 0 : SelectionKey.OP_READ;
  }

  @Override
  public final void onReady() {
    try {
      doorbellEnded = doorbell.read(doorbellBytes.clear()) < 0;
    } catch (IOException peerGone) {
      doorbellEnded = true;
    }
  }

  @Override
  public void close() {
    Sockets.close(doorbell);
  }
}
