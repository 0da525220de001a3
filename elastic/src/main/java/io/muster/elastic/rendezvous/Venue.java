package io.muster.elastic.rendezvous;

import java.net.InetSocketAddress;
import java.util.List;

/** Where a rendezvous server is to be found. There is one kind for each URI scheme. */
interface Venue extends AutoCloseable {
  /**
   * Where a server may be.
   *
   * @param serverId the server meant, or {@link RendezvousServer#ANY}
   */
  record Whereabouts(List<InetSocketAddress> addresses, long serverId) {}

  /** Returns where to try next, after starting the server here if that falls to this process. */
  Whereabouts locate(Claim.Role role);

  /**
   * Hears that the server was not there, and throws if it never will be.
   *
   * @param occupied whether some other program answered, or stayed silent
   */
  void onAbsent(Whereabouts tried, boolean occupied);

  /** Returns whether the server is now somewhere else than {@link #locate} last said. */
  default boolean hasMoved() {
    return false;
  }

  /** Returns advice for a rank that never found the server. */
  String adviceWhenAbsent();

  /** Stops the server, if it runs here. */
  @Override
  void close();
}
