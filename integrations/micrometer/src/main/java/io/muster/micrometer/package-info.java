/** A group's counters as Micrometer meters. */
@NullMarked
package io.muster.micrometer;

import org.jspecify.annotations.NullMarked;
