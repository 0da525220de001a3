/**
 * Internal. The one way in which a long range of bytes goes to a peer: for messages and
 * collectives, on the host and on devices, in frames that the caller addresses.
 *
 * <p>A <em>transfer</em> is cut into <em>chunks</em>. If the peer can read this rank's memory
 * through some {@link io.muster.transport.RemoteMemory}, a chunk goes <em>by reference</em>, and
 * its frame holds only a key. The bytes are then read from the tensor itself, or from a staging
 * buffer to which the sender copies them. Otherwise, and from where the receiver has refused a
 * reference, the frames hold the bytes.
 *
 * <p>The receiver acknowledges what is in its place, and the sender runs only so far ahead that
 * whatever it sends can be taken at once.
 *
 * <p>Nothing is promised about memory whose owner has died or given up. So bytes that went by
 * reference count only once the sender, having had the last acknowledgement, has <em>confirmed</em>
 * them. In a collective, the commit barrier does that.
 */
@NullMarked
package io.muster.transport.chunk;

import org.jspecify.annotations.NullMarked;
