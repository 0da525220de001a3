/**
 * A rendezvous on a Hazelcast cluster, so that joining a group outlives any one host. Hazelcast
 * only holds the signed address of the rendezvous server; it has no say in who is a member.
 */
@NullMarked
package io.muster.hazelcast;

import org.jspecify.annotations.NullMarked;
