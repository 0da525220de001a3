/**
 * Internal. How a collective reads, writes and reduces its tensors on the host, and undoes that
 * after a failure. {@link io.muster.core.workspace.Workspace} is the entry.
 */
@NullMarked
package io.muster.core.workspace;

import org.jspecify.annotations.NullMarked;
