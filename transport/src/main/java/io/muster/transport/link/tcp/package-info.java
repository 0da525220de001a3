/** Internal. The transport {@code tcp}, which every pair of ranks can fall back on. */
@NullMarked
package io.muster.transport.link.tcp;

import org.jspecify.annotations.NullMarked;
