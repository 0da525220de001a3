/**
 * Internal. Carries bytes from one process's device to another's, in frames that the caller
 * addresses.
 *
 * <p>A <em>transfer</em> is cut into <em>chunks</em>, each of which fills a buffer of a {@link
 * io.muster.core.memory.StagingRing}. The receiver acknowledges a chunk once it is in its place.
 * The sender runs ahead of that by at most a ring's buffers, so whatever it sends can be taken at
 * once.
 *
 * <p>A sender on the receiver's host <em>offers</em> a staging ring in device memory. If the
 * receiver can map that, the chunks are <em>exported</em>: it copies them out, device to device.
 * Otherwise they cross the link, between staging rings in pinned memory.
 *
 * <p>Nothing is promised about a mapping whose owner has died or given up. So exported bytes count
 * only when the sender has <em>confirmed</em> the transfer, which it does after the last
 * acknowledgement.
 */
@NullMarked
package io.muster.transport.device;

import org.jspecify.annotations.NullMarked;
