package io.muster.elastic;

import io.muster.transport.PeerAddress;
import java.util.Set;

/**
 * What a {@link Liveness} knows, by incarnation.
 *
 * @param crashed will never act again
 * @param unreachable may be alive, but is silent, fenced or behind a broken link
 * @param connected has a control connection now
 * @param handshakeDone has answered a heartbeat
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
