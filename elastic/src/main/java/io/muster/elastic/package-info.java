/**
 * Internal. How ranks agree on the end of a collective that is in trouble. It sees neither tensors
 * nor links, only control messages.
 */
@NullMarked
package io.muster.elastic;

import org.jspecify.annotations.NullMarked;
