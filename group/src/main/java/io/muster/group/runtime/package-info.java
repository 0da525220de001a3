/** Internal. Gives a node real threads, sockets and time. */
@NullMarked
package io.muster.group.runtime;

import org.jspecify.annotations.NullMarked;
