package io.muster.transport.link.aeron;

import static java.util.Objects.requireNonNull;

import io.aeron.Aeron;
import io.aeron.Image;
import io.aeron.Subscription;
import io.aeron.logbuffer.ControlledFragmentHandler;
import io.aeron.logbuffer.Header;
import io.muster.transport.Frame;
import io.muster.transport.PeerAddress;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.wire.WireException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicBoolean;
import org.agrona.DirectBuffer;
import org.jspecify.annotations.Nullable;

/** The reading half of an {@link IpcLink}: a client of the peer's driver, and the peer's log. */
final class IpcReader implements ControlledFragmentHandler, AutoCloseable {
  private final Aeron client;
  private final Image image;
  private final int sleepCounterId;
  private final TermSegments terms = new TermSegments();

  private @Nullable DirectBuffer term;
  private int fragmentOffset;
  private int fragmentLength;
  private long nextPosition;

  /**
   * Attaches to a peer's log. That takes the peer's driver, which the peer pumps meanwhile.
   *
   * @param idle is run while waiting, and throws to give up
   */
  IpcReader(PeerAddress peer, int streamId, int sleepCounterId, Runnable idle) {
    this.sleepCounterId = sleepCounterId;
    Path folder = ShmDirectory.folder(peer.addressFor(IpcProvider.NAME));
    // Aeron waits for a missing driver until its time-out, which is never. Its clock is the one
    // hook in that loop.
    AtomicBoolean connecting = new AtomicBoolean(true);
    client =
        Aeron.connect(
            AeronDriver.clientContext(folder)
                .epochClock(
                    () -> {
                      if (connecting.get() && !Files.isWritable(folder.resolve("aeron/cnc.dat"))) {
                        throw new IllegalStateException("cannot open " + folder);
                      }
                      return System.currentTimeMillis();
                    }));
    connecting.set(false);
    try {
      long registration = client.asyncAddSubscription("aeron:ipc", streamId);
      Subscription subscription;
      while ((subscription = client.getSubscription(registration)) == null
          || subscription.hasNoImages()) {
        idle.run();
        client.conductorAgentInvoker().invoke();
      }
      image = subscription.imageAtIndex(0);
      var _ = peerSleep(); // Checks the counter's id.
    } catch (RuntimeException e) {
      client.close();
      throw e;
    }
    // The client is not run again, so nothing can take the log away while frames remain in it.
  }

  boolean peek(Frame frame) {
    fragmentLength = 0;
    image.controlledPoll(this, 1);
    if (fragmentLength == 0) {
      return false;
    }
    DirectBuffer found = requireNonNull(term);
    if (fragmentLength < Frame.HEADER_BYTES || fragmentLength > found.capacity() - fragmentOffset) {
      throw new WireException("a fragment of " + fragmentLength + " bytes at " + fragmentOffset);
    }
    frame.pointAtFrame(
        terms.segmentOf(found), Fragments.frameStart(fragmentOffset, fragmentLength));
    if (Fragments.length(frame.length()) != fragmentLength) {
      throw new WireException(
          "a frame of " + frame.length() + " bytes in a fragment of " + fragmentLength);
    }
    return true;
  }

  /** Notes where the fragment is and leaves it in the log. */
  @Override
  @SuppressWarnings("ReferenceEquality")
  public Action onFragment(DirectBuffer buffer, int offset, int length, Header header) {
    if (term != buffer) {
      term = buffer;
    }
    fragmentOffset = offset;
    fragmentLength = length;
    nextPosition = header.position();
    return Action.ABORT;
  }

  /** Moves past the peeked fragment, and returns its length. */
  int release() {
    image.position(nextPosition);
    return fragmentLength;
  }

  /** Returns zero if the peer is awake, else the number of its sleep. */
  long peerSleep() {
    return client.countersReader().getCounterValue(sleepCounterId);
  }

  @Override
  public void close() {
    client.close();
  }
}
