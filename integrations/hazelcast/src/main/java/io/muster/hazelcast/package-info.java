/**
 * A rendezvous on a Hazelcast cluster, so that joining a group outlives any one host. Hazelcast
 * only holds a signed note of where to ask; it has no say in who is a member.
 */
@NullMarked
package io.muster.hazelcast;

import org.jspecify.annotations.NullMarked;
