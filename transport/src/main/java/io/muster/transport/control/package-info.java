/**
 * Internal. Control connections: small messages on a thread of their own, so that they never wait
 * for a caller. The only package that touches Netty.
 */
@NullMarked
package io.muster.transport.control;

import org.jspecify.annotations.NullMarked;
