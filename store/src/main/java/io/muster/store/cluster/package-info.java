/**
 * Internal. Replicates the index on up to seven nodes, its <em>members</em>.
 *
 * <p>A <em>view</em> is a numbered list of members, of which the first is the <em>leader</em>. The
 * leader answers a command only when every member of its view has applied it, so any one member has
 * all that was ever acknowledged. Views follow each other by dynamic voting: a new view needs a
 * quorum of the last one, and all of its own members must accept it. A node that is left out of a
 * view discards its index, and joins again as a new member. Nothing is ever merged.
 *
 * <p>{@code IndexMembership} and {@code IndexQuorum} have the rules, and do no input or output.
 */
@NullMarked
package io.muster.store.cluster;

import org.jspecify.annotations.NullMarked;
