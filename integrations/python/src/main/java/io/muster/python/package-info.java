/** What the Python package needs of Java beside the public API. It is no API itself. */
@NullMarked
package io.muster.python;

import org.jspecify.annotations.NullMarked;
