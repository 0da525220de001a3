/** Internal. How a tensor, or one shard of it, becomes the bytes of a value, and back. */
@NullMarked
package io.muster.store.format;

import org.jspecify.annotations.NullMarked;
