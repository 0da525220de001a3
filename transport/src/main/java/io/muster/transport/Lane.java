package io.muster.transport;

import io.muster.core.memory.BufferPool;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One group's frames to and from one peer. There are two classes of frame, and neither holds up the
 * other.
 *
 * <p><em>Pulled</em> frames, which collectives use, stay in the link until the reader wants them,
 * so that they can be reduced straight out of it. They are copied to the {@link UnexpectedQueue}
 * only if they stand in the way of other frames. Each carries a <em>round</em>, and those of
 * earlier rounds are dropped.
 *
 * <p><em>Pushed</em> frames, which messages use, are given to a receiver that can always take them.
 * Each carries the <em>generation</em> of its sender's receiver. Those of an earlier generation are
 * dropped, and those of a later one wait in the link.
 */
public final class Lane {
  /**
   * How many pulled frames a lane can copy out of the link. No sender may run further ahead of its
   * receiver, or its frames could hold up those of other lanes.
   */
  public static final int MAX_UNEXPECTED_FRAMES = 256;

  static final int MAX_DISPATCHES_PER_PEEK = 16;

  private final LinkMux mux;
  private final long group;
  private final TrafficCounters traffic;
  private final UnexpectedQueue unexpected;

  private @Nullable Consumer<Frame> receiver;

  /** The generation of the receiver. */
  private int generation;

  /** The earliest round whose pulled frames are kept. */
  private int round;

  /** Whether the peer's end of the lane is open. */
  private boolean sendingAllowed;

  /** What to run when a frame is dispatched to the lane, or it may claim again. */
  private Runnable wake = () -> {};

  /** What to run when the link opens. */
  private Runnable onOpen = () -> {};

  /** Whether a claim has found no room since the lane was last woken for that. */
  private boolean blocked;

  Lane(LinkMux mux, long group, TrafficCounters traffic, BufferPool buffers) {
    unexpected = new UnexpectedQueue(buffers);
    this.mux = mux;
    this.group = group;
    this.traffic = traffic;
  }

  /** Returns a lane to no peer. It never has room, and never has a frame. */
  public static Lane unused() {
    return LinkMux.unused().openLane(0, new TrafficCounters(), new BufferPool());
  }

  /** Lets frames be sent. The peer must have opened its end, or it would drop them. */
  public void allowSending() {
    sendingAllowed = true;
  }

  /** Returns whether a frame could be sent without waiting for a link, or for the peer's end. */
  public boolean isOpen() {
    return sendingAllowed && mux.isOpen();
  }

  /**
   * Starts to open the link now, rather than when the first frame is claimed. A parked lane is
   * woken to try again.
   */
  public void prepare() {
    blocked |= !mux.isOpen();
    mux.requestLink();
  }

  /** Sets the receiver of pushed frames, and the generation that they carry in both directions. */
  public void deliverTo(Consumer<Frame> receiver, int generation) {
    this.receiver = receiver;
    this.generation = generation;
  }

  /** Sets what is run when the link opens, and so may bring frames; or at once if it is open. */
  public void whenLinkOpens(Runnable listener) {
    onOpen = listener;
    if (mux.isOpen()) {
      listener.run();
    }
  }

  void onLinkOpened() {
    onOpen.run();
  }

  /** Sets what tells the lane's group that it has something to do, for when it is not polling. */
  public void wakeBy(Runnable wake) {
    this.wake = wake;
  }

  /** Says whether the lane's group waits without polling, so that the mux must poll for it. */
  public void setParked(boolean parked) {
    mux.setParked(this, parked, blocked && sendingAllowed);
  }

  /** Lets a parked lane try its claim again. */
  void wakeToClaim() {
    blocked = false;
    wake.run();
  }

  /** Drops the pulled frames of earlier rounds, so that they cannot fill the unexpected queue. */
  public void beginRound(int round) {
    this.round = round;
    for (Frame frame; (frame = unexpected.peek()) != null && frame.round() < round; ) {
      unexpected.release();
    }
  }

  /**
   * Returns a frame for the peer to pull, to fill and {@link #commit}, or null if there is no room.
   */
  public @Nullable Frame claimPulled(int type, int length, int round, int sequence, long key) {
    Frame frame = sendingAllowed ? mux.claim(type, length) : null;
    if (frame != null) {
      frame.setOperation(group, round, sequence, key);
    }
    blocked = frame == null;
    return frame;
  }

  /**
   * Returns a frame for the peer's receiver, to fill and {@link #commit}, or null if there is no
   * room.
   */
  public @Nullable Frame claimPushed(int type, int length, int sequence, long key) {
    return claimPulled(type | Frame.PUSHED, length, generation, sequence, key);
  }

  /** Sends the claimed frame. */
  public void commit() {
    traffic.sentBytes += mux.commit();
  }

  /**
   * Returns the next pulled frame, the same one until {@link #release}, or null if none has come.
   */
  public @Nullable Frame peek() {
    Frame frame = unexpected.peek();
    for (int i = 0; frame == null && i < MAX_DISPATCHES_PER_PEEK; i++) {
      frame = mux.head();
      if (frame == null || isPulled(frame)) {
        break;
      }
      frame = null;
      mux.poll();
    }
    return frame;
  }

  private boolean isPulled(Frame frame) {
    return frame.group() == group && !frame.isPushed();
  }

  /** Drops the frame that {@link #peek} returned. */
  public void release() {
    if (!unexpected.release()) {
      traffic.receivedBytes += mux.release();
    }
  }

  /**
   * Dispatches the link's next frame to its lane, and returns whether it did.
   *
   * @param mayQueue whether that may be a pulled frame of this lane, which costs a copy
   */
  public boolean poll(boolean mayQueue) {
    Frame frame = mux.head();
    return frame != null && (mayQueue || !isPulled(frame)) && mux.poll();
  }

  /** Takes a frame that is about to be released, or returns false if it must stay in the link. */
  boolean take(Frame frame) {
    int length = frame.length();
    if (!frame.isPushed()) {
      if (frame.round() >= round && !unexpected.offer(frame)) {
        return false;
      }
    } else if (receiver == null || frame.round() > generation) {
      return false;
    } else if (frame.round() == generation) {
      deliver(receiver, frame);
    }
    traffic.receivedBytes += length;
    wake.run();
    return true;
  }

  /**
   * A collective may be polling, and would take a lack of memory for its own fault, which it can
   * undo. A frame that is half delivered cannot be delivered again, so the node must be aborted.
   */
  private static void deliver(Consumer<Frame> receiver, Frame frame) {
    try {
      receiver.accept(frame);
    } catch (OutOfMemoryError e) {
      throw new InternalError("The delivery of a message ran out of memory.", e);
    }
  }

  /** Returns whether frames take so long to cross that many must be on their way at once. */
  public boolean isHighLatency() {
    Link link = mux.link();
    return link != null && link.isHighLatency();
  }

  /** Returns whether the link is open, and through this host's memory. */
  public boolean sharesHost() {
    Link link = mux.link();
    return link != null && link.sharesHost();
  }

  /**
   * Returns a way to read the peer's memory and to let it read this rank's. There is none unless
   * the link is open.
   */
  public RemoteMemory remoteMemory(RemoteMemory.Kind kind) {
    Link link = mux.link();
    return link == null ? RemoteMemory.NONE : link.remoteMemory(kind);
  }

  /**
   * Corrects the bytes that count as sent: for those that the peer reads in place, or for a payload
   * that is not data.
   */
  public void countSent(long bytes) {
    traffic.sentBytes += bytes;
  }

  /** Corrects the bytes that count as received, likewise. */
  public void countReceived(long bytes) {
    traffic.receivedBytes += bytes;
  }

  /** Gives up the whole link, because the peer has broken the protocol. */
  public void fail(String reason) {
    mux.fail(reason);
  }

  /** Sends no more, and drops whatever still comes. */
  public void close() {
    sendingAllowed = false;
    mux.closeLane(group);
    beginRound(Integer.MAX_VALUE);
  }
}
