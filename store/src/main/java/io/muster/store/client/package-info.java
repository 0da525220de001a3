/**
 * Internal. Puts, gets and waits, built on the index and the links to the nodes.
 *
 * <p>A put has three steps, all under one ticket: it reserves blocks on nodes, fills them, and has
 * the index refer to them. So the index never refers to a partial value, and a put that is cut
 * short at any point changes nothing. Many values can take each step together.
 */
@NullMarked
package io.muster.store.client;

import org.jspecify.annotations.NullMarked;
