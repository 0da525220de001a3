package io.muster.transport.link;

import io.muster.transport.MappedHeaps;
import io.muster.transport.PeerAddress;
import io.muster.transport.RemoteMemory;
import io.muster.transport.host.HostIdentity;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.channels.ByteChannel;
import java.nio.channels.SelectionKey;
import org.jspecify.annotations.Nullable;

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

  private final CrossMemoryAttach crossMemory;
  private RemoteMemory mapped = RemoteMemory.NONE;

  /** Holds the mapping of the peer's heap. */
  private @Nullable Arena mapping;

  private final ByteBuffer doorbellBytes = ByteBuffer.allocate(64);

  /** The bytes released since the last look at the peer. A commit counts as the whole threshold. */
  private int unsignalledBytes;

  /** The number of the peer's sleep for which the doorbell was last rung. */
  private long lastRungSleep;

  /** Null while it is broken. A sleeping rank then finds frames only when its sleep is over. */
  private @Nullable ByteChannel doorbell;

  private Runnable onBroken = () -> {};

  protected SameHostLink(PeerAddress peer) {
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
    if (sleep != 0 && sleep != lastRungSleep && doorbell != null) {
      lastRungSleep = sleep;
      try {
        doorbell.write(doorbellBytes.clear().limit(1));
      } catch (IOException e) {
        onDoorbellBroken();
      }
    }
    return true;
  }

  @Override
  public final boolean sharesHost() {
    return true;
  }

  /** Takes over the mapping of the peer's heap. */
  final void setHeaps(MappedHeaps heaps, Arena peersMapping) {
    mapped = heaps;
    mapping = peersMapping;
  }

  @Override
  public final RemoteMemory remoteMemory(RemoteMemory.Kind kind) {
    return switch (kind) {
      case MAPPED -> mapped;
      case CROSS_MEMORY -> crossMemory;
      case DEVICE -> RemoteMemory.NONE;
    };
  }

  @Override
  public final boolean connect(ByteChannel socket, Runnable onBroken) {
    doorbell = socket;
    this.onBroken = onBroken;
    lastRungSleep = 0;
    onCommitted(); // The next flush rings again, in case the last ring was lost.
    return true;
  }

  private void onDoorbellBroken() {
    doorbell = null;
    onBroken.run();
  }

  @Override
  public final int interest() {
    return doorbell == null ? 0 : SelectionKey.OP_READ;
  }

  @Override
  public final void onReady() {
    try {
      if (doorbell != null && doorbell.read(doorbellBytes.clear()) < 0) {
        onDoorbellBroken();
      }
    } catch (IOException e) {
      onDoorbellBroken();
    }
  }

  @Override
  public void close() {
    crossMemory.close();
    if (mapping != null) {
      mapping.close();
    }
  }
}
