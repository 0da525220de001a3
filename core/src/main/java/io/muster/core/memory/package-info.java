/**
 * Internal. Where a tensor's bytes live, and how they are allocated, read and copied. Host memory
 * is implemented here. An accelerator's is reached through a {@link io.muster.core.memory.Device},
 * which another module supplies.
 *
 * <p>This package and {@code io.muster.core} depend on each other, because the public {@code
 * Tensor} wraps a {@link io.muster.core.memory.Memory}, and this package names the public types. It
 * is the only such cycle in the module.
 */
@NullMarked
package io.muster.core.memory;

import org.jspecify.annotations.NullMarked;
