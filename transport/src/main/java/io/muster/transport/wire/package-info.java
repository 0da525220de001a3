/** Internal. The encoding of control messages. Every length is checked before it is believed. */
@NullMarked
package io.muster.transport.wire;

import org.jspecify.annotations.NullMarked;
