/** Internal. The {@code muster} command. Its flags are public; its classes are not. */
@NullMarked
package io.muster.launcher;

import org.jspecify.annotations.NullMarked;
