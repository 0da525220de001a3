/** Internal. What runs inside the processes that a test has started. */
@NullMarked
package io.muster.testing.internal;

import org.jspecify.annotations.NullMarked;
