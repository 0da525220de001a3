package io.muster.elastic;

import io.muster.core.internal.Ranks;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * A process that asks to become a member. It is either a <em>joiner</em>, which enters through
 * {@code join()}, or a <em>newcomer</em>, which was started with a larger size than the group has
 * and waits for {@code extendTo(..)}.
 *
 * @param rank the slot it wants, or {@link #ANY_RANK}
 * @param isWaiting whether it is inside {@code join()}
 * @param newSize for a newcomer, the size it expects the group to be extended to; else zero
 */
public record Candidate(PeerAddress address, int rank, boolean isWaiting, int newSize) {
  public static final int ANY_RANK = -1;

  Encoder encode(Encoder out) {
    address.encode(out);
    return out.putInt(rank).putBoolean(isWaiting).putInt(newSize);
  }

  static Candidate decode(Decoder in) {
    return new Candidate(
        PeerAddress.decode(in),
        in.getInt(ANY_RANK, Ranks.MAX_SIZE - 1),
        in.getBoolean(),
        in.getInt(0, Ranks.MAX_SIZE));
  }
}
