package io.muster.elastic;

import io.muster.transport.PeerAddress;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * What a {@link Liveness} knows of the peers at one moment. The sets hold incarnations.
 *
 * @param crashed the peers that will never act again
 * @param unreachable the members that may be alive, but are silent, fenced or behind a broken link
 * @param connected the peers that have a control connection now
 * @param handshakeDone the peers that have answered at least one heartbeat
 * @param dropCause null unless some member says that this rank has been dropped. It is then the
 *     cause of its {@link Eviction}, or empty if it was dropped for being unreachable.
 */
public record Health(
    Set<Long> crashed,
    Set<Long> unreachable,
    Set<Long> connected,
    Set<Long> handshakeDone,
    @Nullable String dropCause) {
  /** Returns the health of peers that have either crashed or are usable. */
  public static Health withCrashed(Set<Long> crashed) {
    return new Health(crashed, Set.of(), Set.of(), Set.of(), null);
  }

  public boolean hasCrashed(PeerAddress peer) {
    return crashed.contains(peer.incarnation());
  }

  public boolean isUnreachable(PeerAddress peer) {
    return unreachable.contains(peer.incarnation());
  }

  public boolean isUsable(PeerAddress peer) {
    return !hasCrashed(peer) && !isUnreachable(peer);
  }
}
