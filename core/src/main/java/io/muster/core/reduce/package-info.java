/**
 * Internal. Element-wise arithmetic on host memory. Only classes named {@code Vector..} may touch
 * the Vector API, because its module may be absent.
 */
@NullMarked
package io.muster.core.reduce;

import org.jspecify.annotations.NullMarked;
