/**
 * Internal. Who is alive, who is a member, and how a collective ends after a failure. These are
 * state machines over control messages: they see neither tensors nor links, and are told the time.
 *
 * <p>A group's life is a series of <em>rounds</em>. Each has one {@link
 * io.muster.elastic.Membership}, and ends with one {@link io.muster.elastic.Decision}. A round ends
 * only when something calls for it:
 *
 * <ul>
 *   <li>{@link io.muster.elastic.FailureDetector} finds that a member has crashed or is silent;
 *   <li>{@link io.muster.elastic.MismatchDetector} finds that the members' calls differ;
 *   <li>a collective admits candidates from {@link io.muster.elastic.JoinRequests};
 *   <li>a call times out, or the group is revoked.
 * </ul>
 *
 * <p>The members then run {@link io.muster.elastic.Agreement}, which is Paxos, on the decision that
 * {@code DecisionRule} works out from their progress.
 */
@NullMarked
package io.muster.elastic;

import org.jspecify.annotations.NullMarked;
