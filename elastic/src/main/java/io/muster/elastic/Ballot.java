package io.muster.elastic;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Ranks;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/** One attempt to decide a round, as its proposer sees it: first promises, then acceptances. */
final class Ballot {
  /** The low bits of a ballot's number are its proposer's rank, so no two proposers share one. */
  private static final int RANK_BITS = Integer.numberOfTrailingZeros(Ranks.MAX_SIZE);

  /** What the voters are asked to accept. */
  record Proposal(Quorum quorum, Decision decision) {
    Encoder encode(Encoder out) {
      return decision.encode(out.putRanks(quorum.voters()).putRanks(quorum.crashed()));
    }

    static Proposal decode(Decoder in) {
      return new Proposal(new Quorum(in.getRanks(), in.getRanks()), Decision.decode(in));
    }
  }

  final long number;
  final SortedMap<Integer, Promise> promises = new TreeMap<>();
  private final Map<Integer, Long> promisedNs = new HashMap<>();
  final Set<Integer> acceptances = new HashSet<>();
  @Nullable Proposal proposal;

  Ballot(long above, int proposer) {
    number = (((above >> RANK_BITS) + 1) << RANK_BITS) | proposer;
  }

  void onPromise(int from, Promise promise, long nowNs) {
    promises.put(from, promise);
    promisedNs.put(from, nowNs);
  }

  /** Forgets the promises that were last repeated before a time. */
  void forgetBefore(long timeNs) {
    for (Map.Entry<Integer, Long> promised : promisedNs.entrySet()) {
      if (promised.getValue() - timeNs < 0) {
        promises.remove(promised.getKey());
      }
    }
  }

  static int proposerOf(long number) {
    return (int) (number & (Ranks.MAX_SIZE - 1));
  }

  /**
   * Returns the voters' latest accepted decision, which may have been acted on, or else a new one.
   */
  Decision decisionFor(Quorum quorum, Membership membership) {
    SortedMap<Integer, RankProgress> reports = new TreeMap<>();
    Decision adopted = null;
    long latest = 0;
    for (int voter : quorum.voters()) {
      Promise promise = requireNonNull(promises.get(voter));
      reports.put(voter, promise.report());
      if (promise.acceptedBallot() > latest) {
        latest = promise.acceptedBallot();
        adopted = promise.accepted();
      }
    }
    return adopted != null ? adopted : DecisionRule.decide(membership, reports);
  }
}
