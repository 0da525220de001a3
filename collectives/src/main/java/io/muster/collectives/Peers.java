package io.muster.collectives;

import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.SharedBuffer;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The ranks of a view as an algorithm sees them: numbered from zero without gaps, and speaking only
 * of the current collective. Frames left over from earlier ones are dropped here.
 */
final class Peers {
  private final Lane[] lanes;
  private final long[] salts;
  private final int self;
  private final int round;

  private int sequence;
  private long fingerprint;
  private boolean salted;
  private boolean mismatched;
  private int awaited;

  /** Creates the list. The lane at {@code self} is never used. */
  Peers(List<Lane> lanes, int self, int round) {
    this.lanes = lanes.toArray(Lane[]::new);
    this.self = self;
    this.round = round;
    salts = new long[lanes.size()];
  }

  /** Moves on to another collective. */
  void begin(long sequence, long fingerprint) {
    this.sequence = (int) sequence;
    this.fingerprint = fingerprint;
    mismatched = false;
    awaited = self;
    if (salted) {
      salted = false;
      Arrays.fill(salts, 0);
    }
  }

  /**
   * Adds something that this rank and one peer must agree on to the fingerprint of their frames.
   */
  void salt(int peer, long salt) {
    salts[peer] = salt;
    salted = true;
  }

  /** Returns whether a peer has sent a frame of a different call. */
  boolean sawMismatch() {
    return mismatched;
  }

  /** Returns the peer that was last found not ready, or this rank if none was. */
  int awaited() {
    return awaited;
  }

  int size() {
    return lanes.length;
  }

  int self() {
    return self;
  }

  /** Returns whether frames take so long to reach some peer that many must be on their way. */
  boolean isHighLatency() {
    for (Lane lane : lanes) {
      if (lane.isHighLatency()) {
        return true;
      }
    }
    return false;
  }

  /** Returns what makes shared buffers, if every peer could map them. */
  SharedBuffer.@Nullable Factory sharedBufferFactory() {
    SharedBuffer.Factory factory = null;
    for (int distance = 1;
        distance < lanes.length && (distance == 1 || factory != null);
        distance++) {
      factory = lanes[around(distance)].sharedBufferFactory();
    }
    return factory;
  }

  /** Asks for the links to all peers at once. */
  void prepareLinks() {
    for (int distance = 1; distance < lanes.length; distance++) {
      lanes[around(distance)].prepare();
    }
  }

  Lane lane(int peer) {
    return lanes[peer];
  }

  /** Returns the peer {@code distance} places on, in a circle; negative goes back. */
  int around(int distance) {
    int peer = self + distance;
    return peer < 0 ? peer + lanes.length : peer >= lanes.length ? peer - lanes.length : peer;
  }

  /** Returns a frame to fill and {@link #commit}, or null if there is no room yet. */
  @Nullable Frame claim(int peer, CollectiveFrameType type, int length) {
    Frame frame =
        lanes[peer].claimPulled(type.ordinal(), length, round, sequence, fingerprint + salts[peer]);
    if (frame == null) {
      awaited = peer;
    }
    return frame;
  }

  void commit(int peer) {
    lanes[peer].commit();
  }

  /** Sends a frame without a payload, or returns false if there is no room yet. */
  boolean signal(int peer, CollectiveFrameType type) {
    boolean claimed = claim(peer, type, 0) != null;
    if (claimed) {
      commit(peer);
    }
    return claimed;
  }

  /** Sends a frame that is one number, or returns false if there is no room yet. */
  boolean sendNumber(int peer, CollectiveFrameType type, long number) {
    Frame frame = claim(peer, type, Long.BYTES);
    if (frame != null) {
      frame.number(number);
      commit(peer);
    }
    return frame != null;
  }

  /**
   * Sends a contribution from the input or a result from the output, or returns false if there is
   * no room yet.
   */
  boolean send(Workspace workspace, int peer, CollectiveFrameType type, long offset, int length) {
    Frame frame = claim(peer, type, length);
    if (frame == null) {
      return false;
    }
    if (type == CollectiveFrameType.RESULT) {
      workspace.readOutput(offset, frame);
    } else if (length > 0) {
      workspace.readInput(offset, frame);
    }
    commit(peer);
    return true;
  }

  /** Returns whether the peer's next frame is of a type that this rank does not wait for. */
  boolean hasSent(int peer, CollectiveFrameType type) {
    Frame frame = current(peer);
    return frame != null && frame.type() == type.ordinal();
  }

  /** Returns the peer's next frame if it has come and is of this type, to be read and released. */
  @Nullable Frame peek(int peer, CollectiveFrameType type) {
    Frame frame = current(peer);
    if (frame == null || frame.type() != type.ordinal()) {
      awaited = peer;
      return null;
    }
    return frame;
  }

  /** Likewise, for a frame that must have this length. */
  @Nullable Frame peek(int peer, CollectiveFrameType type, int length) {
    return ifOfLength(peer, peek(peer, type), length);
  }

  /** Returns a frame that was peeked, or gives up its link if it has another length. */
  @Nullable Frame ifOfLength(int peer, @Nullable Frame frame, int length) {
    if (frame != null && frame.length() != length) {
      lanes[peer].fail(
          "%s with %d bytes, not %d"
              .formatted(CollectiveFrameType.of(frame), frame.length(), length));
      return null;
    }
    return frame;
  }

  void release(int peer) {
    lanes[peer].release();
  }

  /** Consumes a frame without a payload, or returns false if it has not come. */
  boolean takeSignal(int peer, CollectiveFrameType type) {
    boolean came = peek(peer, type, 0) != null;
    if (came) {
      release(peer);
    }
    return came;
  }

  private @Nullable Frame current(int peer) {
    for (Frame frame; (frame = lanes[peer].peek()) != null; lanes[peer].release()) {
      int age = frame.round() != round ? round - frame.round() : sequence - frame.sequence();
      if (age < 0) {
        return null;
      }
      if (age == 0 && CollectiveFrameType.of(frame) == null) {
        lanes[peer].fail("unknown frame type " + frame.type());
        return null;
      }
      if (age == 0) {
        mismatched |= frame.key() != fingerprint + salts[peer];
        return mismatched ? null : frame;
      }
    }
    return null;
  }
}
