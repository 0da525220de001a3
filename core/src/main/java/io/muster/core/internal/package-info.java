/** Internal. Small things that every module shares. */
@NullMarked
package io.muster.core.internal;

import org.jspecify.annotations.NullMarked;
