/**
 * Internal. Carries bytes from one rank's device to another's, for collectives and for messages.
 *
 * <p>A <em>transfer</em> is cut into <em>chunks</em>, each of which fills a slot of a {@link
 * io.muster.core.memory.StagingRing}. The receiver acknowledges a chunk once it is in its place,
 * and the sender stays within a staging ring's slots of that, so whatever it sends can be taken at
 * once.
 *
 * <p>A sender on the receiver's host <em>offers</em> a staging ring in device memory. If the
 * receiver can map that, chunks are <em>lent</em>: it copies them out, device to device. Otherwise
 * they cross the link, between staging rings in pinned memory.
 *
 * <p>Nothing is promised about a mapping whose owner has died or given up. So lent bytes count only
 * when the sender has <em>sealed</em> the transfer, which it does after the last acknowledgement.
 */
@NullMarked
package io.muster.transport.device;

import org.jspecify.annotations.NullMarked;
