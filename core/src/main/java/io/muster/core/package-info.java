/** Tensors, and the values and exceptions of the public API. Depends on the JDK alone. */
@NullMarked
package io.muster.core;

import org.jspecify.annotations.NullMarked;
