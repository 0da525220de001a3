/**
 * Internal. The transports {@code ipc} and {@code udp}. Only this package may use Aeron, which
 * cannot start without a JVM flag. Nothing here is loaded unless the user asks for one of the two.
 */
@NullMarked
package io.muster.transport.link.aeron;

import org.jspecify.annotations.NullMarked;
