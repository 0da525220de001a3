/**
 * Internal. Starts, watches and stops the rank processes of one host, for the launcher and for
 * tests.
 */
@NullMarked
package io.muster.spawn;

import org.jspecify.annotations.NullMarked;
