/**
 * Lets a library add a kind of rendezvous, such as {@code etcd://}. Implement {@link
 * io.muster.spi.RendezvousStoreProvider} and {@link io.muster.spi.RendezvousStore}, and the scheme
 * works wherever Muster takes a rendezvous: in {@code GroupOptions}, in {@code MUSTER_RENDEZVOUS},
 * and in {@code muster run} and {@code muster status}.
 */
@NullMarked
package io.muster.spi;

import org.jspecify.annotations.NullMarked;
