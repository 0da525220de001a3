package io.muster.elastic;

import io.muster.transport.PeerAddress;
import java.util.Set;

/**
 * What a {@link Liveness} knows of the peers at one moment. The sets hold incarnations.
 *
 * @param crashed the peers that will never act again
 * @param unreachable the members that may be alive, but are silent, fenced or behind a broken link
 * @param connected the peers that have a control connection now
 * @param handshakeDone the peers that have answered at least one heartbeat
 * @param evicted whether some member says that this rank has been dropped
 */
public record Health(
    Set<Long> crashed,
    Set<Long> unreachable,
    Set<Long> connected,
    Set<Long> handshakeDone,
    boolean evicted) {
  /** Returns the health of peers that have either crashed or are usable. */
  public static Health withCrashed(Set<Long> crashed) {
    return new Health(crashed, Set.of(), Set.of(), Set.of(), false);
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
