/** Internal. Which processes share a host, and the files that they keep in its shared memory. */
@NullMarked
package io.muster.transport.host;

import org.jspecify.annotations.NullMarked;
