/**
 * Internal. How tensors, their shards and lists of rows become the bytes of one value, and back.
 */
@NullMarked
package io.muster.store.format;

import org.jspecify.annotations.NullMarked;
