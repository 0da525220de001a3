package io.muster.collectives;

import io.muster.transport.Frame;
import io.muster.transport.FrameType;
import io.muster.transport.Port;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The ranks of a view as an algorithm sees them: numbered from zero without gaps, and speaking only
 * of the current collective. Frames left over from earlier ones are dropped here.
 */
public final class Peers {
  private final Port[] ports;
  private final int self;
  private final int group;
  private final int epoch;

  private long sequence;
  private long fingerprint;
  private boolean mismatched;
  private int awaited;

  /** Creates the list. The port at {@code self} is never used. */
  public Peers(List<Port> ports, int self, int group, int epoch) {
    this.ports = ports.toArray(Port[]::new);
    this.self = self;
    this.group = group;
    this.epoch = epoch;
  }

  /** Moves on to another collective. */
  public void begin(long sequence, long fingerprint) {
    this.sequence = sequence;
    this.fingerprint = fingerprint;
    mismatched = false;
    awaited = self;
  }

  /** Returns whether a peer has sent a frame of a different call. */
  public boolean sawMismatch() {
    return mismatched;
  }

  /** Returns the peer that was last found not ready, or this rank if none was. */
  public int awaited() {
    return awaited;
  }

  int size() {
    return ports.length;
  }

  int self() {
    return self;
  }

  /** Returns the peer {@code distance} places on, in a circle; negative goes back. */
  int around(int distance) {
    int peer = self + distance;
    return peer < 0 ? peer + ports.length : peer >= ports.length ? peer - ports.length : peer;
  }

  /** Returns a frame to fill and {@link #commit}, or null if there is no room yet. */
  @Nullable Frame claim(int peer, FrameType type, int length) {
    Frame frame = ports[peer].claim(type, length);
    if (frame == null) {
      awaited = peer;
    } else {
      frame.address(group, epoch, sequence, fingerprint);
    }
    return frame;
  }

  void commit(int peer) {
    ports[peer].commit();
  }

  /** Sends a frame without a payload, or returns false if there is no room yet. */
  boolean signal(int peer, FrameType type) {
    boolean claimed = claim(peer, type, 0) != null;
    if (claimed) {
      commit(peer);
    }
    return claimed;
  }

  /** Returns the peer's next frame if it has come and is of this type, to be read and released. */
  @Nullable Frame peek(int peer, FrameType type, int length) {
    Frame frame = current(peer);
    if (frame == null || frame.type() != type) {
      awaited = peer;
      return null;
    }
    if (frame.length() != length) {
      ports[peer].fail("%s with %d bytes, not %d".formatted(type, frame.length(), length));
      return null;
    }
    return frame;
  }

  void release(int peer) {
    ports[peer].release();
  }

  /** Consumes a frame without a payload, or returns false if it has not come. */
  boolean takeSignal(int peer, FrameType type) {
    boolean came = peek(peer, type, 0) != null;
    if (came) {
      release(peer);
    }
    return came;
  }

  private @Nullable Frame current(int peer) {
    for (Frame frame; (frame = ports[peer].peek()) != null; ports[peer].release()) {
      long age = frame.epoch() != epoch ? epoch - frame.epoch() : sequence - frame.sequence();
      if (age < 0) {
        return null;
      }
      if (age == 0) {
        mismatched |= frame.key() != fingerprint;
        return mismatched ? null : frame;
      }
    }
    return null;
  }
}
