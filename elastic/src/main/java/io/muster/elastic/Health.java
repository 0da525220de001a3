package io.muster.elastic;

import io.muster.transport.Contact;
import java.util.Set;

/**
 * What a {@link Witness} knows, by incarnation.
 *
 * @param crashed will never act again
 * @param unreachable may be alive, but is silent, shunned or behind a broken link
 * @param connected has a control connection now
 * @param greeted has answered a heartbeat
 * @param evicted whether some member says that this rank has been dropped
 */
public record Health(
    Set<Long> crashed,
    Set<Long> unreachable,
    Set<Long> connected,
    Set<Long> greeted,
    boolean evicted) {
  /** Returns the health of peers that have either crashed or are usable. */
  public static Health withCrashed(Set<Long> crashed) {
    return new Health(crashed, Set.of(), Set.of(), Set.of(), false);
  }

  public boolean hasCrashed(Contact peer) {
    return crashed.contains(peer.incarnation());
  }

  public boolean isUnreachable(Contact peer) {
    return unreachable.contains(peer.incarnation());
  }

  public boolean isUsable(Contact peer) {
    return !hasCrashed(peer) && !isUnreachable(peer);
  }
}
