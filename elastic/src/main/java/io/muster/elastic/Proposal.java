package io.muster.elastic;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/** The body of an ACCEPT message: a decision, and the quorum that is asked to accept it. */
record Proposal(Quorum quorum, Decision decision) {
  Encoder encode(Encoder out) {
    return decision.encode(out.putRanks(quorum.voters()).putRanks(quorum.crashed()));
  }

  static Proposal decode(Decoder in) {
    return new Proposal(new Quorum(in.getRanks(), in.getRanks()), Decision.decode(in));
  }
}
