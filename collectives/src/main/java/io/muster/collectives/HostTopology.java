package io.muster.collectives;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** The peers by host. Hosts are numbered in the order of their lowest peers. */
final class HostTopology {
  private final int[][] peersOf;
  private final int own;
  private final int maxPeersPerHost;

  /** Takes, for each peer, a number that is equal for peers on one host. */
  HostTopology(List<Long> ids, int self) {
    Map<Long, List<Integer>> byId = new LinkedHashMap<>();
    for (int peer = 0; peer < ids.size(); peer++) {
      byId.computeIfAbsent(ids.get(peer), _ -> new ArrayList<>()).add(peer);
    }
    peersOf =
        byId.values().stream()
            .map(peers -> peers.stream().mapToInt(peer -> peer).toArray())
            .toArray(int[][]::new);
    own = List.copyOf(byId.keySet()).indexOf(ids.get(self));
    maxPeersPerHost = Stream.of(peersOf).mapToInt(peers -> peers.length).max().orElseThrow();
  }

  int count() {
    return peersOf.length;
  }

  /** Returns this rank's host. */
  int own() {
    return own;
  }

  /** Returns the peers on this rank's host, itself too, in order. */
  int[] localPeers() {
    return peersOf[own];
  }

  /** Returns the peer that acts for a host on a chunk. The host's peers take turns. */
  int leader(int host, long chunk) {
    return peersOf[host][(int) (chunk % peersOf[host].length)];
  }

  /**
   * Returns the host that completes a chunk. Hosts take turns, each for as many chunks as the
   * largest host has peers.
   */
  int home(long chunk) {
    return (int) (chunk / maxPeersPerHost % count());
  }
}
