package io.muster.store.client;

import io.muster.core.internal.Sizes;
import io.muster.store.StoreFullException;
import io.muster.store.data.NodeLink;
import io.muster.store.data.Payload;
import io.muster.store.index.ReplicaRef;
import io.muster.store.index.RetryDeadline;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/**
 * New copies of one value, each on a node of its own, until it is known whether the index names
 * them.
 */
final class Placement implements AutoCloseable {
  /** How many nodes are asked for free room before one is asked to evict. */
  private static final int MAX_ASKED_FOR_ROOM = 4;

  private final Nodes nodes;
  private final String key;
  private final Payload value;
  private final long usedUs;
  private final Set<Long> takenNodes = new HashSet<>();
  private final Set<Long> takenHosts = new HashSet<>();
  private final List<NodeLink.Reservation> reservations = new ArrayList<>();
  private @Nullable IOException trouble;

  Placement(Nodes nodes, String key, Payload value, long usedUs) {
    this.nodes = nodes;
    this.key = key;
    this.value = value;
    this.usedUs = usedUs;
  }

  /**
   * Writes copies until, with those that exist, there are as many as wanted. Returns the new ones.
   * Only a new value may evict: a further copy is not worth another value's last.
   */
  List<ReplicaRef> fill(List<ReplicaRef> existing, int wanted, RetryDeadline patience) {
    existing.stream().map(nodes::holderOf).filter(Objects::nonNull).forEach(this::take);
    try {
      for (boolean fresh = false; existing.size() + reservations.size() < wanted; ) {
        trouble = null;
        if (nodes.all().size() >= wanted
            && (addCopy(false) || (existing.isEmpty() && addCopy(true)))) {
          continue;
        }
        if (trouble != null) {
          patience.endure(String.valueOf(trouble.getMessage()), trouble);
        } else if (fresh) {
          throw noRoom(wanted);
        }
        nodes.refresh();
        fresh = true;
      }
    } catch (RuntimeException e) {
      release(false);
      throw e;
    }
    return reservations.stream().map(NodeLink.Reservation::copy).toList();
  }

  private void take(NodeLink link) {
    takenNodes.add(link.card().id());
    takenHosts.add(link.card().host());
  }

  private boolean addCopy(boolean mayEvict) {
    for (NodeLink link : candidates(mayEvict)) {
      try {
        NodeLink.Reservation reservation = link.write(key, value, usedUs, mayEvict);
        if (reservation != null) {
          reservations.add(reservation);
          take(link);
          return true;
        }
      } catch (IOException e) {
        trouble =
            new IOException("cannot write to %s (%s).".formatted(link.card(), e.getMessage()), e);
      }
    }
    return false;
  }

  /**
   * Prefers hosts that have no copy yet, then for free room this host, then chance weighted by
   * capacity. Evicting on this host first would leave old values on the others for good.
   */
  private List<NodeLink> candidates(boolean mayEvict) {
    record Draw(NodeLink link, double lot) {}
    return nodes.all().stream()
        .filter(link -> !takenNodes.contains(link.card().id()) && fits(link))
        .map(
            link ->
                new Draw(
                    link, ThreadLocalRandom.current().nextExponential() / link.card().capacity()))
        .sorted(
            Comparator.comparing((Draw draw) -> takenHosts.contains(draw.link.card().host()))
                .thenComparing(draw -> mayEvict || !draw.link.isMapped())
                .thenComparingDouble(Draw::lot))
        .limit(mayEvict ? Long.MAX_VALUE : MAX_ASKED_FOR_ROOM)
        .map(Draw::link)
        .toList();
  }

  private boolean fits(NodeLink link) {
    return value.size() <= link.card().capacity() - ReplicaRef.HEADER_BYTES;
  }

  private StoreFullException noRoom(int wanted) {
    List<NodeLink> all = nodes.all();
    String reason =
        all.size() < wanted
            ? "its %d copies need as many nodes, but the store has %d. Start more nodes, or ask for fewer replicas"
                .formatted(wanted, all.size())
            : all.stream().filter(this::fits).count() < wanted
                ? "a copy must fit in one node, and too few are that large. Split the value, or give the nodes more memory"
                : "pinned and leased values leave no room. Remove or unpin some, wait for their leases, or add memory";
    return new StoreFullException(
        "Cannot store %s under \"%s\": %s.".formatted(Sizes.format(value.size()), key, reason));
  }

  /** Says whether the index names the copies. Returns whether all their nodes keep them. */
  boolean release(boolean named) {
    boolean kept = true;
    for (NodeLink.Reservation reservation : reservations) {
      kept &= reservation.release(named);
    }
    reservations.clear();
    return kept;
  }

  @Override
  public void close() {
    reservations.forEach(NodeLink.Reservation::abandon);
  }
}
