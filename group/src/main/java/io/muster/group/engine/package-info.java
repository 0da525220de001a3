/** Internal. Gives a node real threads, sockets and time. */
@NullMarked
package io.muster.group.engine;

import org.jspecify.annotations.NullMarked;
