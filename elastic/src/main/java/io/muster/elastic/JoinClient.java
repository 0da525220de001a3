package io.muster.elastic;

import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Encoder;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A process outside a group. It connects to the members that it hears of, and knocks at each. */
public final class JoinClient {
  private final Network network;
  private final FailureDetector detector;
  private final long retryNs;

  private Candidate candidate;
  private List<PeerAddress> members = List.of();
  private @Nullable Health healthWhenAsked;
  private long askedNs;

  /** Creates an applicant for a slot, or for {@link Candidate#ANY_RANK}. */
  public JoinClient(
      Network network, FailureDetector detector, long failureTimeoutNs, int rank, int newSize) {
    this.network = network;
    this.detector = detector;
    retryNs = 5 * Agreement.retryNs(failureTimeoutNs);
    candidate = new Candidate(network.self(), rank, false, newSize);
  }

  /** Sets the members, as the rendezvous knows them. */
  public void onDirectory(List<PeerAddress> members) {
    this.members = members;
    healthWhenAsked = null;
  }

  /** Says whether this process is inside {@code join()}. */
  public void setWaiting(boolean waiting) {
    candidate = new Candidate(candidate.address(), candidate.rank(), waiting, candidate.newSize());
    healthWhenAsked = null;
  }

  /** Knocks when something has changed, and again from time to time. */
  @SuppressWarnings("ReferenceEquality")
  public void tick(long nowNs) {
    Health health = detector.health();
    if (health != healthWhenAsked || nowNs - askedNs >= retryNs) {
      boolean dial = healthWhenAsked == null || nowNs - askedNs >= retryNs;
      healthWhenAsked = health;
      askedNs = nowNs;
      for (PeerAddress member : members) {
        if (dial) {
          network.connect(member);
        }
        network.send(member.incarnation(), candidate.encode(Encoder.of(MessageType.JOIN_REQUEST)));
      }
    }
  }
}
