/**
 * Internal. The seam between operations and the place where a tensor lives. Operations reach host
 * memory through a {@link io.muster.core.memory.Workspace}, which is here, and an accelerator's
 * through a {@link io.muster.core.memory.Device}, which another module supplies.
 */
@NullMarked
package io.muster.core.memory;

import org.jspecify.annotations.NullMarked;
