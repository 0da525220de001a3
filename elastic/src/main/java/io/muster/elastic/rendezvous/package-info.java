/**
 * Internal. How ranks find each other. One process runs a server that takes the roll; a {@link
 * io.muster.elastic.rendezvous.ServerLocator} says which process, and where.
 */
@NullMarked
package io.muster.elastic.rendezvous;

import org.jspecify.annotations.NullMarked;
