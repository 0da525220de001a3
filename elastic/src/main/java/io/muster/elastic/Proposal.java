package io.muster.elastic;

import io.muster.core.internal.Ranks;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/** The body of an ACCEPT message: a decision, and the quorum that is asked to accept it. */
record Proposal(Quorum quorum, Decision decision) {
  Encoder encode(Encoder out) {
    return decision.encode(
        out.putRankSet(Ranks.toBits(quorum.voters())).putRanks(quorum.crashed()));
  }

  static Proposal decode(Decoder in, Membership membership) {
    Quorum quorum = new Quorum(in.getRankSet().stream().boxed().toList(), in.getRanks());
    return new Proposal(quorum, Decision.decode(in, membership::addressOrNull));
  }
}
