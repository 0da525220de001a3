/**
 * Internal. Data links between processes: mapped rings, Aeron IPC, Aeron UDP and TCP, and the
 * handshake that picks one. Only classes named {@code Aeron..}, {@code Ipc..} or {@code Udp..} may
 * touch Aeron, because it cannot load without a JVM flag.
 */
@NullMarked
package io.muster.transport.link;

import org.jspecify.annotations.NullMarked;
