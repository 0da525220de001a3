/**
 * Internal. Who is alive, who is a member, and how a troubled collective ends. These are state
 * machines over control messages: they see neither tensors nor links, and are told the time.
 *
 * <p>Membership moves in <em>rounds</em>. Each round has a {@link io.muster.elastic.Membership} and
 * ends with one {@link io.muster.elastic.Decision}, on which its members reach {@link
 * io.muster.elastic.Agreement}.
 */
@NullMarked
package io.muster.elastic;

import org.jspecify.annotations.NullMarked;
