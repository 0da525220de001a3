/** Internal. The checks of {@code muster doctor}. They listen and connect on this host only. */
@NullMarked
package io.muster.launcher.doctor;

import org.jspecify.annotations.NullMarked;
