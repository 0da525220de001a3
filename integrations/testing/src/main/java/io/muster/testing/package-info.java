/** Runs several ranks on this host, from a test in any framework. */
@NullMarked
package io.muster.testing;

import org.jspecify.annotations.NullMarked;
