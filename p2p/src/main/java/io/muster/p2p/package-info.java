/**
 * Internal. Point-to-point messages over lanes.
 *
 * <p>A receiver gives each sender {@link io.muster.p2p.Credits credits}, which stand for its
 * memory. A message that fits one frame is <em>eager</em>: it is sent whole, on credit. For a
 * longer one the sender spends a credit on a <em>request to send</em> (RTS). Once a receive has
 * matched that, the receiver answers <em>clear to send</em> (CTS), and the chunks go straight into
 * the receive's tensor.
 *
 * <p>A sender without credit keeps its messages, and says that it is <em>stalled</em>. The receiver
 * then <em>solicits</em>, by tag, those that it has receives for. So the receiver's memory is
 * bounded, and yet unmatched messages never block a posted receive.
 */
@NullMarked
package io.muster.p2p;

import org.jspecify.annotations.NullMarked;
