/**
 * Internal. The <em>index</em> says which nodes there are, and where each value's copies lie. No
 * value passes through it.
 *
 * <p>It is a deterministic state machine, {@link io.muster.store.index.IndexState}, which the
 * package {@code cluster} replicates. {@link io.muster.store.index.Index} is its client. A command
 * that must take effect at most once carries a {@link io.muster.store.index.Ticket}.
 */
@NullMarked
package io.muster.store.index;

import org.jspecify.annotations.NullMarked;
