/**
 * Internal. Puts, gets and removals, built on the index and the links to the nodes.
 *
 * <p>A put has three steps: it writes its copies, commits an index entry that refers to them, and
 * asks each node whether it still has its copy. So the index never refers to a partial value. And
 * if a node with an acknowledged copy dies, the copy is in the index already, where {@code
 * ReplicaRepair} finds it.
 */
@NullMarked
package io.muster.store.client;

import org.jspecify.annotations.NullMarked;
