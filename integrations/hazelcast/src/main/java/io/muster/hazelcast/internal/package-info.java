/** Internal. A rendezvous store in a Hazelcast map. */
@NullMarked
package io.muster.hazelcast.internal;

import org.jspecify.annotations.NullMarked;
