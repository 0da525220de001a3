/**
 * Internal. What Hazelcast holds: for each key an {@link io.muster.store.index.Entry}, and for each
 * node a {@link io.muster.store.index.NodeInfo}. Both are plain bytes, changed by compare-and-set.
 * No value passes through here, and nothing else in the store touches Hazelcast.
 */
@NullMarked
package io.muster.store.index;

import org.jspecify.annotations.NullMarked;
