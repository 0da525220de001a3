/**
 * Internal. The real {@link io.muster.transport.Network}: sockets, threads, and a way to sleep on
 * them.
 */
@NullMarked
package io.muster.transport.live;

import org.jspecify.annotations.NullMarked;
