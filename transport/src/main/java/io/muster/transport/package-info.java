/**
 * Internal. Ordered, reliable frames between two processes, and the {@link
 * io.muster.transport.Network} through which the layers above reach them. A process is known here
 * by its incarnation, not by a rank.
 *
 * <p>A frame goes from a {@link io.muster.transport.Lane}, which belongs to one group, through the
 * peer's {@link io.muster.transport.LinkMux} to a {@link io.muster.transport.Link}, which one of
 * the transports in {@code link} provides. What the frames mean is up to the layers above.
 */
@NullMarked
package io.muster.transport;

import org.jspecify.annotations.NullMarked;
