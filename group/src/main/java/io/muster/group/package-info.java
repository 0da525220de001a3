/**
 * Internal. One rank as a single-threaded state machine: the {@link io.muster.group.Node}, and the
 * groups that it belongs to.
 *
 * <p>This package, and its subpackages {@code collective}, {@code membership}, {@code peers} and
 * {@code diagnostics}, are given their network and their clock. They touch no thread or socket, so
 * the same code runs in a seeded simulation. Those subpackages hold the parts of a group. No part
 * knows the group; where it needs something of it, it declares a small interface.
 */
@NullMarked
package io.muster.group;

import org.jspecify.annotations.NullMarked;
