/**
 * Internal. Data links between processes: Aeron IPC and TCP, and the handshake that picks one. Only
 * {@code IpcDriver} and {@code IpcLink} may touch Aeron, because it cannot load without a JVM flag.
 */
@NullMarked
package io.muster.transport.link;

import org.jspecify.annotations.NullMarked;
