/**
 * Internal. The seam between operations and the place where a tensor lives. Operations see only
 * {@link io.muster.core.memory.Memory} and {@link io.muster.core.memory.Workspace}; a kind of
 * device supplies both. The host's are here.
 */
@NullMarked
package io.muster.core.memory;

import org.jspecify.annotations.NullMarked;
