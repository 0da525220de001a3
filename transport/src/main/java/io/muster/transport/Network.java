package io.muster.transport;

import io.muster.core.memory.SharedHeap;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import org.jspecify.annotations.Nullable;

/**
 * All that a rank's protocols can see of the world. A simulation supplies its own. No method
 * blocks.
 */
public interface Network extends ControlSender {
  /** A control message, and the incarnation that sent it. */
  record Received(long peer, Decoder message) {}

  /**
   * Hears of connections and heartbeats at once, on the control thread, whatever the rank is doing.
   */
  interface Watcher {
    /** Returns how often {@link #tick} is to be called. */
    long intervalNs();

    void tick(long nowNs);

    void onConnected(long peer, long nowNs);

    /** The last connection to the peer has ended, or an attempt at one has. */
    void onDisconnected(long peer, long nowNs);

    /**
     * The peer's process has ended: its port refuses connections or belongs to another process, or
     * this host says that it was killed.
     */
    void onRefused(long peer, long nowNs);

    void onHeartbeat(long peer, Decoder heartbeat, long nowNs);
  }

  /** Sets the watcher. */
  void watch(Watcher watcher);

  /** Dials a control connection, unless there is one or one is being dialled. From any thread. */
  void connect(PeerAddress peer);

  /** Dials a control connection in place of the current one, if there is one. From any thread. */
  void reconnect(PeerAddress peer);

  /** Sends a message to the peer's watcher, if it is connected. From any thread. */
  void sendHeartbeat(long peer, Encoder heartbeat);

  /** Asks for a tick of this rank's node soon. Any thread may call it. */
  void signal();

  /** Returns the next message for the node, or null. */
  @Nullable Received poll();

  /** Returns this rank's memory that the peers on its host map. */
  default SharedHeap sharedHeap() {
    return SharedHeap.NONE;
  }

  /** Returns the mux of the link to another process. */
  LinkMux mux(PeerAddress peer);

  /** Starts to open the link to a peer now, rather than when it is first needed. */
  void openLink(PeerAddress peer);

  /** Returns whether a link to the peer is being opened, and so may yet bring frames. */
  boolean isOpening(PeerAddress peer);

  /** Closes the link to a peer, for good. */
  void closeLink(PeerAddress peer);
}
