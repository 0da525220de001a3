/**
 * Internal. Puts, gets and removals, from the index and the links to the nodes.
 *
 * <p>A put writes its copies, then has the index name them, then asks each node whether it is still
 * there. So the index never names a partial value, and a node that holds an acknowledged copy can
 * die only after that is in the index, where the mender will find it.
 */
@NullMarked
package io.muster.store.client;

import org.jspecify.annotations.NullMarked;
