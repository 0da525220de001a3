/**
 * Internal. A process that contributes memory to the store. It frees a copy only when the index
 * does not name it and no writer holds it. The oldest node also strikes off the dead, and restores
 * their copies.
 */
@NullMarked
package io.muster.store.node;

import org.jspecify.annotations.NullMarked;
