/** Internal. Records and describes what a rank does. Nothing here changes an operation. */
@NullMarked
package io.muster.group.diagnostics;

import org.jspecify.annotations.NullMarked;
