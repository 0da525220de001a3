/**
 * Internal. Hands out blocks of one region of memory, for {@link io.muster.core.MemoryPool} and for
 * the tensor store's nodes.
 */
@NullMarked
package io.muster.core.pool;

import org.jspecify.annotations.NullMarked;
