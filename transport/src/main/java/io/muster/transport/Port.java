package io.muster.transport;

import static java.util.Objects.requireNonNull;

import io.muster.transport.wire.WireException;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The link to one peer, as collectives and point-to-point messages share it.
 *
 * <p>Collectives <em>pull</em>: their frames stay in the link until an algorithm wants them, so
 * they are reduced straight out of it. Point-to-point frames are <em>pushed</em> to a receiver that
 * can always take them. Neither kind holds up the other: {@link #peek} delivers the messages in its
 * way, and {@link #poll} can stash the collective frames in its way.
 *
 * <p>A port has no link until one is first needed. Until then, and once it is broken or closed, it
 * is merely full and empty.
 */
public final class Port {
  private static final int MAX_DELIVERIES_PER_PEEK = 16;

  private final Runnable requestLink;
  private final Frame outgoing = new Frame();
  private final Frame incoming = new Frame();
  private final Stash stash = new Stash();

  private @Nullable Link link;
  private @Nullable Consumer<Frame> receiver;
  private @Nullable String fault;
  private int sentFrames;
  private int receivedFrames;
  private boolean peeked;
  private boolean dirty;
  private boolean wasFull;

  /** Creates a port that runs {@code requestLink} whenever it would send but has no link. */
  public Port(Runnable requestLink) {
    this.requestLink = requestLink;
  }

  /** Returns a port on a link that is already open. */
  public static Port on(Link link) {
    Port port = new Port(() -> {});
    port.attach(link);
    return port;
  }

  /** Returns a port that leads nowhere. */
  public static Port unused() {
    return new Port(() -> {});
  }

  /** Gives the port its link. */
  public void attach(Link link) {
    this.link = link;
  }

  /** Returns whether the port has a working link. */
  public boolean isOpen() {
    return link != null;
  }

  /** Sets who is given point-to-point frames. They wait in the link until someone is. */
  public void deliverTo(Consumer<Frame> receiver) {
    this.receiver = receiver;
  }

  /** Returns a frame to address, fill and {@link #commit}, or null if there is no room yet. */
  public @Nullable Frame claim(FrameType type, int payloadBytes) {
    if (link == null) {
      requestLink.run();
      return null;
    }
    if (!link.claim(payloadBytes, outgoing)) {
      wasFull = true;
      return null;
    }
    outgoing.stamp(type, sentFrames);
    return outgoing;
  }

  /** Sends the claimed frame. */
  public void commit() {
    requireNonNull(link).commit();
    sentFrames++;
    dirty = true;
  }

  /** Returns the next collective frame, the same one until {@link #release}, or null. */
  public @Nullable Frame peek() {
    Frame stashed = stash.peek();
    if (stashed != null) {
      return stashed;
    }
    for (int i = 0; i < MAX_DELIVERIES_PER_PEEK && peekLink(); i++) {
      if (incoming.type().isCollective()) {
        return incoming;
      }
      deliver();
    }
    return null;
  }

  /** Drops the frame that {@link #peek} returned. */
  public void release() {
    if (!stash.release()) {
      releaseLink();
    }
  }

  /**
   * Takes one frame out of the link, and returns whether it did.
   *
   * @param mayStash whether that may be a collective's, which costs a copy
   */
  public boolean poll(boolean mayStash) {
    if (!peekLink()) {
      return false;
    }
    if (!incoming.type().isCollective()) {
      return deliver();
    }
    if (!mayStash || !stash.offer(incoming)) {
      return false;
    }
    releaseLink();
    return true;
  }

  private boolean deliver() {
    if (receiver == null) {
      return false;
    }
    try {
      receiver.accept(incoming);
      releaseLink();
    } catch (WireException e) {
      fail(e.getMessage());
    }
    return true;
  }

  private boolean peekLink() {
    if (!peeked && link != null) {
      try {
        peeked = link.peek(incoming) && isNext(incoming);
      } catch (WireException e) {
        fail(e.getMessage());
      }
    }
    return peeked;
  }

  private boolean isNext(Frame frame) {
    FrameType type = frame.type();
    if (frame.counter() != receivedFrames) {
      throw new WireException(
          "%s frame %d came where %d was due".formatted(type, frame.counter(), receivedFrames));
    }
    return true;
  }

  private void releaseLink() {
    if (peeked) {
      requireNonNull(link).release();
      receivedFrames++;
      peeked = false;
      dirty = true;
    }
  }

  /** Lets the peer see what was committed and released. Ends every duty cycle. */
  public void flush() {
    if (dirty && link != null) {
      dirty = !link.flush();
    }
  }

  /** Returns whether everything committed has left this process. */
  public boolean isFlushed() {
    return !dirty;
  }

  /** Returns whether the peer has been too slow to read since this was last asked. */
  public boolean takeBackPressure() {
    boolean result = wasFull || dirty;
    wasFull = false;
    return result;
  }

  /** Tells the peer that no more frames follow. */
  public void finishSending() {
    if (link != null) {
      link.finishSending();
    }
  }

  /** Returns whether frames of a peer that has gone may still arrive. */
  public boolean hasFramesInFlight() {
    return link != null && link.hasFramesInFlight();
  }

  /** Stops using a link that cannot be trusted. Whoever opened the link still closes it. */
  public void fail(@Nullable String reason) {
    fault = String.valueOf(reason);
    detach();
  }

  /** Returns why the link cannot be used, if it cannot. */
  public @Nullable String fault() {
    return fault;
  }

  /** Stops using the link. Stashed frames stay readable. */
  public void detach() {
    link = null;
    peeked = false;
    dirty = false;
  }
}
