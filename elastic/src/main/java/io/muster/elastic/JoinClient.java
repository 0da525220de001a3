package io.muster.elastic;

import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Encoder;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The side of a joiner or newcomer in joining: it connects to the members that the rendezvous
 * names, and sends each a {@link MessageType#JOIN_REQUEST}.
 */
public final class JoinClient {
  private final Network network;
  private final FailureDetector detector;
  private final long retryNs;

  private Candidate candidate;
  private List<PeerAddress> members = List.of();

  /** The peers' health when the requests were last sent, or null if they must be sent afresh. */
  private @Nullable Health healthWhenAsked;

  /** When the requests were last sent to all. */
  private long askedNs;

  /** When this process last had a connection to a member, or anything else changed. */
  private long contactNs;

  private long tickedNs;
  private final long failureTimeoutNs;

  /** Creates a client that asks for a slot, or for {@link Candidate#ANY_RANK}. */
  public JoinClient(
      Network network, FailureDetector detector, long failureTimeoutNs, int rank, int newSize) {
    this.network = network;
    this.detector = detector;
    this.failureTimeoutNs = failureTimeoutNs;
    retryNs = 5 * Agreement.retryNs(failureTimeoutNs);
    candidate = new Candidate(network.self(), rank, false, newSize);
  }

  /** Sets the members, as the rendezvous knows them. */
  public void onDirectory(List<PeerAddress> members) {
    this.members = members;
    healthWhenAsked = null;
  }

  /** Returns whether it has reached none of the members for the failure timeout. */
  public boolean hasLostGroup() {
    return tickedNs - contactNs >= failureTimeoutNs;
  }

  /** Says whether this process is inside {@code join()}. */
  public void setWaiting(boolean waiting) {
    candidate = new Candidate(candidate.address(), candidate.rank(), waiting, candidate.newSize());
    healthWhenAsked = null;
  }

  /** Sends a request on each new connection, and repeats them at intervals. */
  @SuppressWarnings("ReferenceEquality")
  public void tick(long nowNs) {
    Health health = detector.health();
    if (healthWhenAsked == null
        || members.stream().anyMatch(member -> health.connected().contains(member.incarnation()))) {
      contactNs = nowNs;
    }
    // A pause of this process is not held against the members.
    contactNs += Math.max(0, Math.min(nowNs - contactNs, nowNs - tickedNs - retryNs));
    tickedNs = nowNs;
    Health before = nowNs - askedNs >= retryNs ? null : healthWhenAsked;
    if (health == before) {
      return;
    }
    healthWhenAsked = health;
    askedNs = before == null ? nowNs : askedNs;
    Encoder request = candidate.encode(Encoder.of(MessageType.JOIN_REQUEST));
    for (PeerAddress member : members) {
      long peer = member.incarnation();
      if (before == null) {
        network.connect(member);
      }
      if (before == null
          || (health.connected().contains(peer) && !before.connected().contains(peer))) {
        network.send(peer, request);
      }
    }
  }
}
