/** Programs to read and to run with {@code muster run}. They use only the public API. */
@NullMarked
package io.muster.examples;

import org.jspecify.annotations.NullMarked;
