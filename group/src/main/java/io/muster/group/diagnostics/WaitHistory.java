package io.muster.group.diagnostics;

import io.muster.elastic.Membership;
import io.muster.transport.PeerAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.agrona.collections.Long2ObjectHashMap;

/**
 * How long this rank has waited for each peer, in all its groups: in all, and lately. It is how
 * {@code muster status} finds a rank that is steadily slow, though no single wait for it is long.
 *
 * <p>A wait counts towards "lately" with a weight that decays exponentially with its age.
 */
public final class WaitHistory {
  private static final double DECAY_NS = TimeUnit.SECONDS.toNanos(20);

  /** The waits for a peer are steady if they add up to this many times the longest of them. */
  private static final int MIN_STEADY_WAITS = 3;

  private static final class Peer {
    long totalNs;
    double recentNs;
    double longestNs;
    long decayedAtNs;

    void decay(long nowNs) {
      double weight = Math.exp(Math.min(0, decayedAtNs - nowNs) / DECAY_NS);
      recentNs *= weight;
      longestNs *= weight;
      decayedAtNs = nowNs;
    }
  }

  /** By incarnation, so that a replacement is not held to its predecessor's record. */
  private final Long2ObjectHashMap<Peer> peers = new Long2ObjectHashMap<>();

  private long firstWaitNs;

  /** Adds the latest {@code addedNs} of a wait that has lasted {@code wholeNs} so far. */
  void add(PeerAddress awaited, long addedNs, long wholeNs, long nowNs) {
    if (peers.isEmpty()) {
      firstWaitNs = nowNs - wholeNs;
    }
    Peer peer = peers.computeIfAbsent(awaited.incarnation(), (long _) -> new Peer());
    peer.decay(nowNs);
    peer.totalNs += addedNs;
    peer.recentNs += addedNs;
    peer.longestNs = Math.max(peer.longestNs, (double) wholeNs);
  }

  /** Forgets those who are no longer members of the root group. */
  public void keepOnly(Membership root) {
    peers.keySet().removeIf(incarnation -> root.rankOf(incarnation) < 0);
  }

  /** Returns the waits for each member that this rank has waited for. */
  public List<RankStatus.PeerWaits> toStatus(Membership root, long nowNs) {
    double recentTimeNs = Math.max(1, -DECAY_NS * Math.expm1((firstWaitNs - nowNs) / DECAY_NS));
    List<RankStatus.PeerWaits> all = new ArrayList<>();
    root.members()
        .forEach(
            (rank, member) -> {
              Peer peer = peers.get(member.incarnation());
              if (peer != null) {
                peer.decay(nowNs);
                int percent = Math.clamp(Math.round(100 * peer.recentNs / recentTimeNs), 0, 100);
                all.add(
                    new RankStatus.PeerWaits(
                        rank,
                        peer.totalNs,
                        percent,
                        peer.recentNs >= MIN_STEADY_WAITS * peer.longestNs));
              }
            });
    return all;
  }
}
