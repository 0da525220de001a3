/**
 * Internal. A <em>node</em> is a process that contributes a pool of memory to the store. It frees a
 * copy only when the index does not refer to it and no writer has it reserved. The
 * <em>coordinator</em>, which is the oldest Hazelcast member, also unregisters dead nodes and
 * restores their copies.
 */
@NullMarked
package io.muster.store.node;

import org.jspecify.annotations.NullMarked;
