package io.muster.elastic;

import io.muster.transport.Network;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A member's side in joining: the candidates that have asked it to admit them, and are still
 * connected to it.
 */
public final class JoinRequests {
  private final Network network;
  private final FailureDetector detector;
  private final Map<Long, Candidate> candidates = new LinkedHashMap<>();

  public JoinRequests(Network network, FailureDetector detector) {
    this.network = network;
    this.detector = detector;
  }

  /** Takes a {@link MessageType#JOIN_REQUEST} message from a process that is no member. */
  public void onJoinRequest(long peer, Decoder message) {
    candidates.put(peer, Candidate.decode(message));
  }

  /** Returns the candidates, in the order of their first requests. */
  public List<Candidate> candidates() {
    if (candidates.isEmpty()) {
      return List.of();
    }
    Health health = detector.health();
    candidates.keySet().retainAll(health.connected());
    // A request may arrive long after its sender was admitted, and dropped for its silence.
    candidates.keySet().removeIf(detector::hasDropped);
    // Leave out those that have not answered a heartbeat yet. Without a lease, one that died as it
    // was admitted would count as silent rather than crashed.
    return candidates.values().stream()
        .filter(candidate -> health.handshakeDone().contains(candidate.address().incarnation()))
        .toList();
  }

  /** Returns whether there is a candidate that the admission would consider. */
  public boolean hasCandidateFor(Admission admission) {
    for (Candidate candidate : candidates()) {
      if (admission.covers(candidate)) {
        return true;
      }
    }
    return false;
  }

  /** Returns the slots that an admission must wait for: those with neither member nor candidate. */
  public List<Integer> missingFor(Admission admission, Membership membership) {
    return admission.slots().isEmpty()
        ? List.of()
        : admission.missing(candidates(), membership.members().keySet());
  }

  /**
   * Forgets the candidates that a decision admits, and refuses those whose slot an admission has
   * left to another process.
   */
  public void onDecision(Decision decision) {
    for (Candidate candidate : candidates()) {
      long peer = candidate.address().incarnation();
      if (decision.membership().rankOf(peer) >= 0) {
        candidates.remove(peer);
      } else if (decision.verdict() == Decision.Verdict.ADMITTED
          && (candidate.isWaiting() || candidate.newSize() == decision.membership().size())
          && decision.membership().members().containsKey(candidate.rank())) {
        candidates.remove(peer);
        network.send(peer, Encoder.of(MessageType.JOIN_REFUSED));
      }
    }
  }
}
