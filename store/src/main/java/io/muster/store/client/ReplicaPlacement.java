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
final class ReplicaPlacement implements AutoCloseable {
  /** How many nodes are asked for free room before one is asked to evict. */
  private static final int MAX_ASKED_FOR_ROOM = 4;

  private final NodeLinks nodes;
  private final String key;
  private final Payload value;
  private final long usedUs;
  private final Set<Long> usedNodes = new HashSet<>();
  private final Set<Long> usedHosts = new HashSet<>();
  private final List<NodeLink.Reservation> reservations = new ArrayList<>();
  private @Nullable IOException writeFailure;

  ReplicaPlacement(NodeLinks nodes, String key, Payload value, long usedUs) {
    this.nodes = nodes;
    this.key = key;
    this.value = value;
    this.usedUs = usedUs;
  }

  /**
   * Writes copies until, with those that exist, there are as many as wanted. Returns the new ones.
   * Only a new value may evict: a further copy is not worth another value's last.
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
   * Prefers hosts that have no copy yet, then for free room this host, then chance weighted by
   * capacity. Evicting on this host first would leave old values on the others for good.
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

  /** Says whether the index names the copies. Returns whether all their nodes keep them. */
  boolean release(boolean indexed) {
    boolean kept = true;
    for (NodeLink.Reservation reservation : reservations) {
      kept &= reservation.release(indexed);
    }
    reservations.clear();
    return kept;
  }

  @Override
  public void close() {
    reservations.forEach(NodeLink.Reservation::abandon);
  }
}
