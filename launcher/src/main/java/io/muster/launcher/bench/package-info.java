/** Internal. What the ranks of {@code muster bench} run. It uses only the public API. */
@NullMarked
package io.muster.launcher.bench;

import org.jspecify.annotations.NullMarked;
