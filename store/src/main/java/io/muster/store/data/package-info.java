/**
 * Internal. How bytes get to a node and back: over a socket, or through a mapping of the node's
 * pool.
 *
 * <p>A <em>block</em> is one allocation in a pool. It holds one copy of a value, after a header
 * that begins with the copy's <em>stamp</em>, a random number. The bytes never change once the
 * index refers to the copy, and the node clears the stamp before it frees the block. A reader
 * checks the stamp after reading. So it takes no lock, and its bytes are right even if its lease
 * has run out. A block that a client can still write is never reused: see {@link
 * io.muster.store.data.WriterLocks}.
 */
@NullMarked
package io.muster.store.data;

import org.jspecify.annotations.NullMarked;
