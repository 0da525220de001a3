package io.muster.transport;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.BufferPool;
import io.muster.transport.wire.WireException;
import java.util.LinkedHashSet;
import java.util.SequencedSet;
import org.agrona.collections.Long2ObjectHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Multiplexes the link to one peer among groups. Each group has a {@link Lane}, and none holds up
 * another: a lane that finds another's frame in its way dispatches that frame to its own lane.
 *
 * <p>A mux has no link until one is first needed. Until then, and once it is broken or closed, it
 * has no room and no frames, so that callers need no case for it.
 */
public final class LinkMux {
  private final Runnable requestLink;

  /** Is run once, when either end first needs the link. */
  private @Nullable Runnable onFirstUse;

  private boolean isUsed;

  private final Frame outgoing = new Frame();
  private final Frame incoming = new Frame();
  private final Long2ObjectHashMap<Lane> lanes = new Long2ObjectHashMap<>();

  /** The parked lanes that wait for room, in the order in which they get to try again. */
  private final SequencedSet<Lane> blockedLanes = new LinkedHashSet<>();

  private int parkedLanes;
  private @Nullable Link link;

  /** Why the link was given up. */
  private @Nullable String fault;

  private long stalledNs;

  /**
   * Why the last attempt at a link has failed, while there is none and another attempt may succeed.
   */
  private @Nullable String openFailure;

  private int sentFrames;
  private int receivedFrames;

  /** The frames given to lanes since the last flush. */
  private int dispatchedFrames;

  /** Whether {@link #incoming} points at the link's next frame. */
  private boolean peeked;

  /** Whether the peer has yet to be shown some commit or release. */
  private boolean unflushed;

  /** Whether a claim has found no room since {@link #needsDutyCycle} was last asked. */
  private boolean full;

  /** Whether a claim has found no room since {@link #takeBackPressure} was last asked. */
  private boolean wasFull;

  /** Creates a mux that runs {@code requestLink} whenever it would send but has no link. */
  public LinkMux(Runnable requestLink) {
    this.requestLink = requestLink;
  }

  /** Returns a mux on a link that is already open. */
  public static LinkMux on(Link link) {
    LinkMux mux = unused();
    mux.attach(link);
    return mux;
  }

  /** Returns a mux that never gets a link. */
  public static LinkMux unused() {
    return new LinkMux(() -> {});
  }

  /** Gives the mux its link. */
  public void attach(Link link) {
    this.link = link;
    openFailure = null;
    markUsed();
    lanes.values().forEach(Lane::onLinkOpened);
  }

  /** Sets what is run when either end first needs the link, or at once if one has. */
  public void onFirstUse(Runnable listener) {
    if (isUsed) {
      listener.run();
    } else {
      onFirstUse = listener;
    }
  }

  private void markUsed() {
    if (!isUsed) {
      isUsed = true;
      if (onFirstUse != null) {
        onFirstUse.run();
      }
    }
  }

  /** Notes that an attempt at a link has failed, and that another will be made. */
  public void onOpenFailed(String reason) {
    openFailure = reason;
    markUsed();
  }

  /** Notes that the link has a new connection, on which it may have frames to send again. */
  public void onConnected() {
    unflushed = link != null;
  }

  /** Returns whether the mux has a working link. */
  public boolean isOpen() {
    return link != null;
  }

  /** Returns the name of the link's transport, if there is a link. */
  public @Nullable String transport() {
    return link == null ? null : link.transport();
  }

  /** Opens a group's lane. Frames of a group that has none are dropped. */
  public Lane openLane(long group, TrafficCounters traffic, BufferPool buffers) {
    Lane lane = new Lane(this, group, traffic, buffers);
    lanes.put(group, lane);
    return lane;
  }

  void requestLink() {
    if (link == null) {
      markUsed();
      requestLink.run();
    }
  }

  /** Returns the link, for a lane to ask what it can do. */
  @Nullable Link link() {
    return link;
  }

  void setParked(Lane lane, boolean parked, boolean blocked) {
    parkedLanes += parked ? 1 : -1;
    if (parked && blocked) {
      blockedLanes.add(lane);
    } else {
      blockedLanes.remove(lane);
    }
  }

  /**
   * Does for the parked lanes what they would do by polling: it dispatches a few frames, and lets
   * one lane that waits for room try again. Returns how many frames it dispatched.
   */
  public int pollForParkedLanes() {
    int frames = 0;
    while (parkedLanes > 0 && frames < Lane.MAX_DISPATCHES_PER_PEEK && poll()) {
      frames++;
    }
    if (!blockedLanes.isEmpty()) {
      blockedLanes.removeFirst().wakeToClaim();
    }
    return frames;
  }

  void closeLane(long group) {
    lanes.remove(group);
  }

  @Nullable Frame claim(int type, int payloadBytes) {
    if (link == null) {
      requestLink();
      return null;
    }
    try {
      if (!link.claim(payloadBytes, outgoing)) {
        full = true;
        wasFull = true;
        return null;
      }
    } catch (WireException e) {
      fail(e.getMessage());
      return null;
    }
    outgoing.beginHeader(type, sentFrames);
    return outgoing;
  }

  /** Sends the claimed frame, and returns the length of its payload. */
  int commit() {
    outgoing.writeHeader();
    requireNonNull(link).commit();
    sentFrames++;
    unflushed = true;
    return outgoing.length();
  }

  /** Returns the link's next frame, the same one until {@link #release}, or null. */
  @Nullable Frame head() {
    if (!peeked && link != null) {
      try {
        peeked = link.peek(incoming);
        if (peeked && incoming.counter() != receivedFrames) {
          fail("frame %d came where %d was due".formatted(incoming.counter(), receivedFrames));
        }
      } catch (WireException e) {
        fail(e.getMessage());
      }
    }
    return peeked ? incoming : null;
  }

  /**
   * Returns whether a duty cycle could get further than the last one, which moved nothing: a frame
   * has come since, or something waits to be sent. A new frame and a failed claim each count once,
   * so the caller must run a duty cycle if told to. A sender that still needs room claims again in
   * that cycle.
   */
  public boolean needsDutyCycle() {
    boolean mayRetry = full;
    full = false;
    return mayRetry || unflushed || (!peeked && head() != null);
  }

  /** Drops the head, and returns the length of its payload. */
  int release() {
    if (!peeked) {
      return 0;
    }
    requireNonNull(link).release();
    receivedFrames++;
    peeked = false;
    unflushed = true;
    return incoming.length();
  }

  /** Dispatches the link's next frame to its lane, and returns whether it did. */
  public boolean poll() {
    Frame frame = head();
    if (frame == null) {
      return false;
    }
    Lane lane = lanes.get(frame.group());
    try {
      if (lane != null && !lane.take(frame)) {
        return false;
      }
      release();
    } catch (WireException e) {
      fail(e.getMessage());
    }
    dispatchedFrames++;
    return true;
  }

  /** Dispatches all the frames that have come, and returns how many. */
  public int drain() {
    int frames = 0;
    while (poll()) {
      frames++;
    }
    return frames;
  }

  /**
   * Lets the peer see what was committed and released, which ends every duty cycle. Returns how
   * many frames were dispatched in it. They count as work, because their lanes may already have run
   * in this cycle.
   */
  public int flush() {
    if (!unflushed || link == null) {
      return 0;
    }
    unflushed = !link.flush();
    int frames = dispatchedFrames;
    dispatchedFrames = 0;
    return frames;
  }

  /** Returns whether everything committed has left this process. */
  public boolean isFlushed() {
    return !unflushed;
  }

  /** Returns whether the peer has been too slow to read since this was last asked. */
  public boolean takeBackPressure() {
    boolean result = wasFull || unflushed;
    wasFull = false;
    return result;
  }

  /** Returns a mark after the last frame sent, for the peer's {@link #hasRead}. */
  public int mark() {
    return sentFrames;
  }

  /** Returns whether every frame before the peer's mark has left the link. */
  public boolean hasRead(int mark) {
    return receivedFrames - mark >= 0;
  }

  /** Returns whether frames of a peer that has gone may still arrive. */
  public boolean hasFramesInFlight() {
    return link != null && link.hasFramesInFlight();
  }

  /**
   * Returns why frames cannot pass until a dial succeeds, or null if they can or none has failed.
   */
  public @Nullable String whyDisconnected() {
    return link != null && link.isDisconnected() ? "its connection broke" : openFailure;
  }

  /** Returns for how long no connection has brought the next byte that the peer has written. */
  public long stalledNs() {
    return stalledNs;
  }

  public void setStalledNs(long stalledNs) {
    this.stalledNs = stalledNs;
  }

  /** Stops using a link that cannot be trusted. Whoever opened the link still closes it. */
  public void fail(@Nullable String reason) {
    fault = String.valueOf(reason);
    markUsed();
    detach();
  }

  /** Returns why the link cannot be used, if it cannot. */
  public @Nullable String fault() {
    return fault;
  }

  /** Stops using the link. Frames in the unexpected queues of lanes stay readable. */
  public void detach() {
    link = null;
    peeked = false;
    full = false;
    unflushed = false;
  }
}
