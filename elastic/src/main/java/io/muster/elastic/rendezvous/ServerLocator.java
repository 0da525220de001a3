package io.muster.elastic.rendezvous;

import io.muster.transport.ListenAddress;
import io.muster.transport.control.Connection;
import java.net.InetSocketAddress;
import java.util.List;

/**
 * Finds the rendezvous server for one kind of URI, and starts it in this process when that falls to
 * this rank.
 */
interface ServerLocator extends AutoCloseable {
  /**
   * Where a server may be.
   *
   * @param addresses to be tried in order
   * @param serverId the server meant, or {@link RendezvousServer#ANY}
   */
  record Location(List<InetSocketAddress> addresses, long serverId) {
    static final Location NOWHERE = new Location(List.of(), RendezvousServer.ANY);
  }

  /** Returns where to try next, after starting the server here if that falls to this process. */
  Location locate(Registration.Role role);

  /** Returns where this process should listen, now that it has reached the server. */
  ListenAddress listenAddress(Connection server);

  /**
   * Notes that the server was not there, and throws if it never will be.
   *
   * @param occupied whether some other program answered, or stayed silent
   */
  void onAbsent(boolean occupied);

  /** Returns whether the user has said where the server is, so that no rank may move it. */
  boolean isFixed();

  /** Returns whether the server is now somewhere else than {@link #locate} last said. */
  boolean hasMoved();

  /** Returns advice for a rank that never found the server. */
  String adviceWhenAbsent();

  /**
   * Returns a likely reason why this rank is still waiting, as a sentence after a space, or
   * nothing.
   */
  default String diagnosis() {
    return "";
  }

  /**
   * Returns whether this process has fallen back on a server of its own, and the named one answers
   * after all.
   */
  default boolean hasBetterAddress() {
    return false;
  }

  /** Returns whether the name of the server's host did not resolve. */
  default boolean isUnresolved() {
    return false;
  }

  /** Stops the server, if it runs here. */
  @Override
  void close();
}
