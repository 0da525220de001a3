/** A process group among the tasks of a Spark barrier stage. */
@NullMarked
package io.muster.spark;

import org.jspecify.annotations.NullMarked;
