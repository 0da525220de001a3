package io.muster.elastic;

import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import java.util.HashMap;
import java.util.Map;

/**
 * Dials a member again when its control connection is down: at once, and then once a heartbeat
 * interval. That restores a connection to a live member, and draws the refusal by which {@link
 * FailureDetector} knows a dead one. It is used under the detector's lock.
 */
final class Redialer {
  /**
   * How often in one heartbeat interval a peer is dialled at once. A dying process may accept a
   * connection before its port closes, so one redial is not enough.
   */
  private static final int MAX_QUICK_REDIALS = 8;

  private final Network network;

  /** The members that are worth dialling, by incarnation. */
  private final Map<Long, PeerAddress> wanted = new HashMap<>();

  /** How often each peer has disconnected in this heartbeat interval. */
  private final Map<Long, Integer> disconnects = new HashMap<>();

  Redialer(Network network) {
    this.network = network;
  }

  void add(PeerAddress member) {
    wanted.put(member.incarnation(), member);
  }

  void remove(long incarnation) {
    wanted.remove(incarnation);
  }

  void onNewInterval() {
    disconnects.clear();
  }

  void onDisconnected(long incarnation) {
    int before = disconnects.getOrDefault(incarnation, 0);
    disconnects.put(incarnation, before + 1);
    if (before < MAX_QUICK_REDIALS) {
      dial(incarnation);
    }
  }

  /** Replaces a connection that seems open, but has brought no answer for a while. */
  void replace(long incarnation) {
    PeerAddress member = wanted.get(incarnation);
    if (member != null) {
      network.reconnect(member);
    }
  }

  void dial(long incarnation) {
    PeerAddress member = wanted.get(incarnation);
    if (member != null) {
      network.connect(member);
    }
  }
}
