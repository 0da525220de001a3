/**
 * Internal. Point-to-point messages over ports.
 *
 * <p>A receiver owns {@link io.muster.p2p.Credits credits} and lends them to each sender as credit.
 * A message that fits one frame is sent whole on credit. A longer one is announced on credit, and
 * flows straight into its receive once that is posted. A sender without credit keeps its messages;
 * the receiver then asks by tag for those that it has receives for. So the receiver's memory is
 * bounded, and yet unmatched messages never block a posted receive.
 */
@NullMarked
package io.muster.p2p;

import org.jspecify.annotations.NullMarked;
