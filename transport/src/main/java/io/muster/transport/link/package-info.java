/**
 * Internal. What the transports have in common.
 *
 * <p>A transport is a subpackage with a {@link io.muster.transport.link.LinkProvider}. To add one,
 * write that package, list the provider in {@code LinkPolicy}, and give the public {@code
 * Transport} a constant of the policy's name.
 */
@NullMarked
package io.muster.transport.link;

import org.jspecify.annotations.NullMarked;
