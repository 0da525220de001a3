/**
 * Internal. Element-wise arithmetic on host memory, in C where the JVM allows it and else in Java.
 */
@NullMarked
package io.muster.core.reduce;

import org.jspecify.annotations.NullMarked;
