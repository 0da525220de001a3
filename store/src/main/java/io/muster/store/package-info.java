/**
 * A store of bytes, tensors and rows in the memory of several processes. Start at {@link
 * io.muster.store.TensorStore}. The packages below this one are internal.
 */
@NullMarked
package io.muster.store;

import org.jspecify.annotations.NullMarked;
