/**
 * Internal. How bytes get to a node and back: through a socket, or a mapping of its pool.
 *
 * <p>A copy is a block that begins with a stamp, and whose bytes never change once the index names
 * it. A node clears the stamp before it frees the block. A reader checks the stamp after it has
 * read, so it needs no lock, and neither a lease nor a clock has to hold for its bytes to be right.
 */
@NullMarked
package io.muster.store.data;

import org.jspecify.annotations.NullMarked;
