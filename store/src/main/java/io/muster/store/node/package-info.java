/**
 * Internal. A <em>node</em> is a process that contributes a pool of memory to the store. It frees a
 * block only when the index does not refer to it, can never come to, and no writer can still write
 * it. The node that leads the index also unregisters dead nodes and restores their copies.
 */
@NullMarked
package io.muster.store.node;

import org.jspecify.annotations.NullMarked;
