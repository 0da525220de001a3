/**
 * Internal. Ordered, reliable frames between two processes, and the interface through which the
 * layers above reach them. Processes are known here by incarnation; ranks mean nothing.
 */
@NullMarked
package io.muster.transport;

import org.jspecify.annotations.NullMarked;
