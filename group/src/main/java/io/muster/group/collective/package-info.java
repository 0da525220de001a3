/** Internal. Runs the collectives of one group in call order, and undoes and reruns them. */
@NullMarked
package io.muster.group.collective;

import org.jspecify.annotations.NullMarked;
