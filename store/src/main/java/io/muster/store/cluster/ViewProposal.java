package io.muster.store.cluster;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * A view that is <em>formed</em> once all its members have accepted it. Only its proposer sees that
 * happen, so to the others it is pending until they learn more.
 */
record ViewProposal(IndexView view, long proposer) {
  void encode(Encoder out) {
    view.encode(out.putLong(proposer));
  }

  static ViewProposal decode(Decoder in) {
    long proposer = in.getLong();
    return new ViewProposal(IndexView.decode(in), proposer);
  }
}
