package io.muster.transport.link;

import io.muster.transport.PeerAddress;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * One transport: it turns an authenticated socket to a peer into a link. An instance serves all the
 * links of one rank, and takes no resources before the first.
 *
 * <p>Each rank {@linkplain #advertise advertises} its transports in its {@link PeerAddress}. Two
 * ranks use the first transport that both have advertised and that {@link #reaches} from one to the
 * other, so they need no message to agree on it.
 */
public interface LinkProvider extends AutoCloseable {
  /** Both ends have found that they cannot have the link, and their socket is still usable. */
  final class Unavailable extends Exception {
    public Unavailable(String reason) {
      super(reason);
    }
  }

  /** Returns the transport's name, as users know it. */
  String name();

  /** Returns why a rank that prefers this transport must not even connect, or null if it may. */
  default @Nullable String whyUnavailable() {
    return null;
  }

  /** Returns what peers must know to open a link, or null if this process cannot have any. */
  default @Nullable String advertise(long incarnation) {
    return "";
  }

  /** Returns whether two ranks that both have the transport can use it. Both must answer alike. */
  default boolean reaches(PeerAddress self, PeerAddress peer) {
    return true;
  }

  /**
   * Opens a link with a peer that is doing the same. This may block: it has a thread of its own,
   * and closing the socket ends it.
   *
   * @param socket the link gets its stream later, by {@link SocketLink#connect}.
   */
  SocketLink open(LinkContext local, PeerAddress peer, ProvenSocket socket)
      throws IOException, Unavailable;

  /**
   * Decides what it means that a rank which prefers this transport must use TCP to a peer.
   *
   * @param reason why a link could not be opened, or null if none was tried
   * @return a warning for the user, or null if TCP is to be expected
   * @throws IOException if TCP is no substitute
   */
  default @Nullable String onFallback(PeerAddress self, PeerAddress peer, @Nullable String reason)
      throws IOException {
    return null;
  }

  /** Says whether the rank sleeps, for links that are not told one by one. */
  default void setAsleep(boolean asleep) {}

  /** Frees what the links have shared. Every link must be closed first. */
  @Override
  default void close() {}

  /** Returns the shared memory that links to all the peers on this host would take. */
  default long sharedBytesForAllLinks(ShmBudget budget) {
    return 0;
  }
}
