/**
 * Internal. Collective algorithms over a fixed list of peers. They see tensors only through a
 * workspace and links only through {@link io.muster.collectives.Peers}, and know nothing of failure
 * or time.
 */
@NullMarked
package io.muster.collectives;

import org.jspecify.annotations.NullMarked;
