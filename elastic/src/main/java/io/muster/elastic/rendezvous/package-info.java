/**
 * Internal. How ranks find each other. One process runs a {@link
 * io.muster.elastic.rendezvous.RendezvousServer}, and every rank registers there through its {@link
 * io.muster.elastic.rendezvous.Rendezvous}. The URI either gives the server's address, or names a
 * {@link io.muster.spi.RendezvousStore} that holds the address.
 *
 * <p>The server tells <em>founders</em>, the ranks that start a group, each other's addresses. It
 * tells <em>joiners</em>, which come later, the members' addresses. Only the members decide who is
 * admitted.
 */
@NullMarked
package io.muster.elastic.rendezvous;

import org.jspecify.annotations.NullMarked;
