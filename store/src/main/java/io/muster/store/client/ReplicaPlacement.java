package io.muster.store.client;

import io.muster.core.internal.Sizes;
import io.muster.store.data.NodeLink;
import io.muster.store.data.NodeLink.Reservation;
import io.muster.store.data.Payload;
import io.muster.store.index.NodeInfo;
import io.muster.store.index.ReplicaRef;
import io.muster.store.index.RetryDeadline;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/**
 * Chooses nodes for the new copies of one value, at most one copy on each, and writes them. The
 * copies stay reserved until {@link #release} says whether the index refers to them.
 */
final class ReplicaPlacement implements AutoCloseable {
  /** How many nodes are asked for free room before one is asked to evict. */
  private static final int MAX_ASKED_FOR_ROOM = 4;

  private record Candidate(NodeLink link, boolean hostHasCopy, boolean remote, double draw) {}

  private static final Comparator<Candidate> PREFERENCE =
      Comparator.comparing(Candidate::hostHasCopy)
          .thenComparing(Candidate::remote)
          .thenComparingDouble(Candidate::draw);

  private final NodeLinks nodes;
  private final String key;
  private final Payload value;

  /** The time of last use that the copies get, which decides their order of eviction. */
  private final long usedUs;

  /** The nodes that hold a copy already. */
  private final List<NodeInfo> holders = new ArrayList<>();

  private final List<Reservation> reservations = new ArrayList<>();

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
    existing.stream()
        .map(nodes::linkTo)
        .filter(Objects::nonNull)
        .map(NodeLink::info)
        .forEach(holders::add);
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
    return reservations.stream().map(Reservation::copy).toList();
  }

  private boolean addCopy(boolean mayEvict) {
    for (NodeLink link : candidates(mayEvict)) {
      try {
        Reservation reservation = link.write(key, value, usedUs, mayEvict);
        if (reservation != null) {
          reservations.add(reservation);
          holders.add(link.info());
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
    return nodes.all().stream()
        .filter(link -> !holders.contains(link.info()) && fits(link))
        .map(link -> candidate(link, mayEvict))
        .sorted(PREFERENCE)
        .limit(mayEvict ? Long.MAX_VALUE : MAX_ASKED_FOR_ROOM)
        .map(Candidate::link)
        .toList();
  }

  private Candidate candidate(NodeLink link, boolean mayEvict) {
    boolean hostHasCopy = holders.stream().anyMatch(holder -> holder.host() == link.info().host());
    // The least of several exponential draws falls to each node in proportion to its rate.
    double draw = ThreadLocalRandom.current().nextExponential() / link.info().capacity();
    return new Candidate(link, hostHasCopy, mayEvict || !link.isMapped(), draw);
  }

  private boolean fits(NodeLink link) {
    return value.size() <= link.info().capacity() - ReplicaRef.HEADER_BYTES;
  }

  private NoRoomException noRoom(int wanted) {
    List<NodeLink> all = nodes.all();
    String reason =
        all.size() < wanted
            ? "its %d copies need as many nodes, but the store has %d. Start more nodes, or ask for fewer replicas"
                .formatted(wanted, all.size())
            : all.stream().filter(this::fits).count() < wanted
                ? "a copy must fit in one node, and too few are that large. Split the value, or give the nodes more memory"
                : "pinned and leased values leave no room. Remove or unpin some, wait for their leases, or add memory";
    return new NoRoomException(
        "Cannot store %s under \"%s\": %s.".formatted(Sizes.format(value.size()), key, reason));
  }

  /**
   * Ends the reservations, telling each node whether the index refers to its copy. Returns whether
   * all nodes keep their copies.
   */
  boolean release(boolean indexed) {
    boolean kept = true;
    for (Reservation reservation : reservations) {
      kept &= reservation.release(indexed);
    }
    reservations.clear();
    return kept;
  }

  /** Abandons the reservations that were not released. Their nodes look in the index later. */
  @Override
  public void close() {
    reservations.forEach(Reservation::abandon);
  }
}
