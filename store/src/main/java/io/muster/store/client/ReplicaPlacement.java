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
 * Chooses nodes for the new copies of one value, at most one copy on each, and writes them. The
 * copies stay reserved until {@link #release} says whether the index refers to them.
 */
final class ReplicaPlacement implements AutoCloseable {
  /** How many nodes are asked for free room before one is asked to evict. */
  private static final int MAX_ASKED_FOR_ROOM = 4;

  private final NodeLinks nodes;
  private final String key;
  private final Payload value;

  /** The time of last use that the copies get, which decides their order of eviction. */
  private final long usedUs;

  /** The nodes that hold a copy already. */
  private final Set<Long> usedNodes = new HashSet<>();

  /** The hosts of {@link #usedNodes}. */
  private final Set<Long> usedHosts = new HashSet<>();

  private final List<NodeLink.Reservation> reservations = new ArrayList<>();

  /** The last I/O error of the current attempt. Unlike a lack of room, it is worth retrying. */
  private @Nullable IOException writeFailure;

  ReplicaPlacement(NodeLinks nodes, String key, Payload value, long usedUs) {
    this.nodes = nodes;
    this.key = key;
    this.value = value;
    this.usedUs = usedUs;
  }

  /**
   * Writes copies until, with the existing ones, there are as many as wanted. Returns the new ones.
   * Only the copies of a new value may evict: an extra copy of an existing value is not worth the
   * loss of another value.
   */
  List<ReplicaRef> fill(List<ReplicaRef> existing, int wanted, RetryDeadline deadline) {
    existing.stream().map(nodes::linkTo).filter(Objects::nonNull).forEach(this::markUsed);
    try {
      for (boolean refreshed = false; existing.size() + reservations.size() < wanted; ) {
        writeFailure = null;
        if (nodes.all().size() >= wanted
            && (addCopy(false) || (existing.isEmpty() && addCopy(true)))) {
          continue;
        }
        if (writeFailure != null) {
          deadline.pauseOrThrow(String.valueOf(writeFailure.getMessage()), writeFailure);
        } else if (refreshed) {
          throw noRoom(wanted);
        }
        nodes.refresh();
        refreshed = true;
      }
    } catch (RuntimeException e) {
      release(false);
      throw e;
    }
    return reservations.stream().map(NodeLink.Reservation::copy).toList();
  }

  private void markUsed(NodeLink link) {
    usedNodes.add(link.info().id());
    usedHosts.add(link.info().host());
  }

  private boolean addCopy(boolean mayEvict) {
    for (NodeLink link : candidates(mayEvict)) {
      try {
        NodeLink.Reservation reservation = link.write(key, value, usedUs, mayEvict);
        if (reservation != null) {
          reservations.add(reservation);
          markUsed(link);
          return true;
        }
      } catch (IOException e) {
        writeFailure =
            new IOException("cannot write to %s (%s).".formatted(link.info(), e.getMessage()), e);
      }
    }
    return false;
  }

  /**
   * Returns the nodes to try, in order: hosts without a copy first, then this host, then at random
   * in proportion to capacity. This host is not preferred for eviction, because old values on the
   * other hosts would then never be evicted.
   */
  private List<NodeLink> candidates(boolean mayEvict) {
    record Candidate(NodeLink link, double priority) {}
    return nodes.all().stream()
        .filter(link -> !usedNodes.contains(link.info().id()) && fits(link))
        .map(
            link ->
                new Candidate(
                    link, ThreadLocalRandom.current().nextExponential() / link.info().capacity()))
        .sorted(
            Comparator.comparing(
                    (Candidate candidate) -> usedHosts.contains(candidate.link.info().host()))
                .thenComparing(candidate -> mayEvict || !candidate.link.isMapped())
                .thenComparingDouble(Candidate::priority))
        .limit(mayEvict ? Long.MAX_VALUE : MAX_ASKED_FOR_ROOM)
        .map(Candidate::link)
        .toList();
  }

  private boolean fits(NodeLink link) {
    return value.size() <= link.info().capacity() - ReplicaRef.HEADER_BYTES;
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

  /**
   * Ends the reservations, telling each node whether the index refers to its copy. Returns whether
   * all nodes keep their copies.
   */
  boolean release(boolean indexed) {
    boolean kept = true;
    for (NodeLink.Reservation reservation : reservations) {
      kept &= reservation.release(indexed);
    }
    reservations.clear();
    return kept;
  }

  /** Abandons the reservations that were not released. Their nodes look in the index later. */
  @Override
  public void close() {
    reservations.forEach(NodeLink.Reservation::abandon);
  }
}
