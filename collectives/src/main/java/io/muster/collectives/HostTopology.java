package io.muster.collectives;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The peers by host, and a tree over the hosts for each chunk. Hosts are numbered in the order of
 * their lowest peers.
 *
 * <p>A chunk's tree is rooted at its <em>home</em> host, from which <em>positions</em> are counted
 * round the circle. It is the k-nomial tree: written in the radix k, a position's parent is that
 * position with its last nonzero digit cleared. So whichever host is the home, a host talks only to
 * those that are {@code d * k^j} places away, for digits {@code d}. If the radix is the number of
 * hosts, the tree is a star.
 */
final class HostTopology {
  /**
   * This host's place in one tree.
   *
   * @param parent the host above it, or -1 at the home
   * @param operands this host and its children, in ascending order
   */
  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  record Place(int parent, int[] operands) {}

  private final int[][] peersOf;
  private final int own;
  private final int maxPeersPerHost;
  private final int radix;

  /** This host's places by home, each once it has been needed. */
  private final @Nullable Place[] places;

  /** Takes, for each peer, a number that is equal for peers on one host. */
  HostTopology(List<Long> ids, int self, boolean isStar) {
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
    radix = isStar ? Math.max(2, count()) : Dissemination.RADIX;
    places = new Place[count()];
  }

  int count() {
    return peersOf.length;
  }

  /** Returns this rank's host. */
  int own() {
    return own;
  }

  /** Returns the peers on a host, in order. */
  int[] peersOf(int host) {
    return peersOf[host];
  }

  /** Returns how many chunks in a row give every peer the same share of the work, or nearly. */
  int chunksPerTurn() {
    return maxPeersPerHost * Math.min(radix, count());
  }

  /** Returns the peer that acts for a host on a chunk. The host's peers take turns. */
  int leader(int host, long chunk) {
    return peersOf[host][(int) (chunk % peersOf[host].length)];
  }

  /** Hosts take turns as the home, each for as many chunks as the largest host has peers. */
  private int home(long chunk) {
    return (int) (chunk / maxPeersPerHost % count());
  }

  /**
   * Returns whether the last digit of a host's position is nonzero, so that it has no children. A
   * host that has none only because the circle ends does not count.
   */
  boolean isLeaf(int host, long chunk) {
    return Math.floorMod(host - home(chunk), count()) % radix != 0;
  }

  Place place(long chunk) {
    int home = home(chunk);
    Place place = places[home];
    if (place == null) {
      place = placeAt(Math.floorMod(own - home, count()));
      places[home] = place;
    }
    return place;
  }

  private Place placeAt(int position) {
    IntStream.Builder operands = IntStream.builder().add(own);
    int stride = 1;
    for (; stride < count() && position / stride % radix == 0; stride *= radix) {
      for (int digit = 1; digit < radix && position + digit * stride < count(); digit++) {
        operands.add((own + digit * stride) % count());
      }
    }
    int parent =
        position == 0 ? -1 : Math.floorMod(own - position / stride % radix * stride, count());
    return new Place(parent, operands.build().sorted().toArray());
  }
}
