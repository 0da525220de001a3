package io.muster.elastic;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * An acceptor's answer to PREPARE: it will accept no lower ballot.
 *
 * @param acceptedBallot the highest ballot that it has accepted in this round, or {@link
 *     Ballot#NONE}
 * @param accepted the decision that {@code acceptedBallot} proposed
 * @param crashed the members that it knows to have crashed
 * @param unreachable the members that it cannot reach, or has fenced
 */
record Promise(
    long acceptedBallot,
    @Nullable Decision accepted,
    List<Integer> crashed,
    List<Integer> unreachable,
    RankProgress report) {
  Encoder encode(Encoder out) {
    out.putLong(acceptedBallot).putBoolean(accepted != null);
    if (accepted != null) {
      accepted.encode(out);
    }
    return report.encode(out.putRanks(crashed).putRanks(unreachable));
  }

  static Promise decode(Decoder in, Membership membership) {
    return new Promise(
        in.getLong(),
        in.getBoolean() ? Decision.decode(in, membership::addressOrNull) : null,
        in.getRanks(),
        in.getRanks(),
        RankProgress.decode(in));
  }
}
