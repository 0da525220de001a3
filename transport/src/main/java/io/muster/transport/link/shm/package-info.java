/** Internal. The transport {@code shm}: rings in mapped files, within one host. */
@NullMarked
package io.muster.transport.link.shm;

import org.jspecify.annotations.NullMarked;
