/**
 * Internal. One rank as a single-threaded state machine. It is given its network and told the time,
 * and touches no thread, socket or clock, so the same code runs in a seeded simulation.
 */
@NullMarked
package io.muster.group.node;

import org.jspecify.annotations.NullMarked;
