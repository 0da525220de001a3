/** Internal. Reads the files that users name, and writes files that are whole or absent. */
@NullMarked
package io.muster.formats;

import org.jspecify.annotations.NullMarked;
