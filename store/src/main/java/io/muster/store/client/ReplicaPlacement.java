package io.muster.store.client;

import io.muster.core.internal.Sizes;
import io.muster.formats.Payload;
import io.muster.store.data.Grant;
import io.muster.store.data.NodeLink;
import io.muster.store.data.WriterLocks;
import io.muster.store.index.Entry;
import io.muster.store.index.NodeInfo;
import io.muster.store.index.ReplicaRef;
import io.muster.store.index.Ticket;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.BiPredicate;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * One attempt to write the copies of some values under a ticket. It reserves all the blocks before
 * it fills any, and puts at most one copy of a value on each node.
 */
final class ReplicaPlacement {
  /** How many nodes are asked for free room before one is asked to evict. */
  private static final int MAX_ASKED_FOR_ROOM = 4;

  /** One value, and the copies that it has so far. */
  private static final class Placed {
    final NewValue value;
    final List<NodeInfo> holders;
    final List<ReplicaRef> copies;

    Placed(NewValue value, List<NodeInfo> holders) {
      this.value = value;
      this.holders = new ArrayList<>(holders);
      copies = new ArrayList<>(value.entry().copies());
    }

    long size() {
      return value.bytes().size();
    }
  }

  /** A reserved block, and what to fill it with. */
  private record Fill(ReplicaRef block, Payload bytes) {}

  private record Candidate(NodeLink link, boolean failing, double draw) {}

  private final NodeLinks nodes;
  private final CallExecutor executor;
  private final Ticket ticket;
  private final Duration timeout;
  private final List<Placed> values;
  private final List<NodeLink> staying;
  private final Map<NodeLink, List<Fill>> fills = new LinkedHashMap<>();

  /** The most hopeful reason that a node has given for having no room. */
  private Grant.Shortage shortage = Grant.Shortage.PROTECTED;

  /** The last I/O error. Unlike a lack of room, it is always worth another attempt. */
  private @Nullable IOException failure;

  ReplicaPlacement(
      NodeLinks nodes,
      CallExecutor executor,
      Ticket ticket,
      Duration timeout,
      List<NewValue> values) {
    this.nodes = nodes;
    this.executor = executor;
    this.ticket = ticket;
    this.timeout = timeout;
    this.values =
        values.stream()
            .map(
                value ->
                    new Placed(
                        value,
                        value.entry().copies().isEmpty()
                            ? List.of()
                            : nodes.stayingCopies(value.entry())))
            .toList();
    staying = nodes.staying();
  }

  /** Writes the copies, and returns the values' entries with all of theirs, old and new. */
  List<Entry> write(boolean mayEvict) throws IOException {
    checkCapacity();
    for (int copy = 1; copy <= Entry.MAX_REPLICAS; copy++) {
      int wanted = copy;
      List<Placed> lacking =
          values.stream()
              .filter(each -> each.holders.size() < Math.min(wanted, each.value.copies()))
              .toList();
      lacking = reserve(lacking, false);
      lacking = mayEvict ? reserve(lacking, true) : lacking;
      if (!lacking.isEmpty()) {
        throwNoRoom();
      }
    }
    fill();
    return values.stream()
        .map(each -> each.value.entry().withCopies(List.copyOf(each.copies)))
        .toList();
  }

  /** Refuses what can never fit, before any node evicts for it. */
  private void checkCapacity() throws IOException {
    if (staying.isEmpty()) {
      throw new IOException("the store has no node. See whether its node is still starting.");
    }
    long[] capacities =
        staying.stream().mapToLong(link -> link.info().capacity()).sorted().toArray();
    long total = 0;
    for (Placed each : values) {
      int copies = each.value.copies();
      if (copies > capacities.length) {
        throw noRoom(
            List.of(each),
            "its %d copies need as many nodes, but the store has %d. Start more nodes, or ask for fewer replicas"
                .formatted(copies, capacities.length),
            nodes.hadWithin(copies, timeout));
      }
      if (ReplicaRef.HEADER_BYTES + each.size() > capacities[capacities.length - copies]) {
        throw noRoom(
            List.of(each),
            "a copy must fit in one node, and too few are that large. Split the value, or give the"
                + " nodes more memory",
            false);
      }
      total += copies * (ReplicaRef.HEADER_BYTES + each.size());
    }
    long capacity = LongStream.of(capacities).sum();
    if (total > capacity) {
      throw noRoom(
          values,
          "with their copies they take %s, and the store has %s in all. Add memory"
              .formatted(Sizes.format(total), Sizes.format(capacity)),
          false);
    }
  }

  /**
   * Reserves one more copy of each value, and returns those that got none. A host that has no copy
   * of the value is preferred even at the cost of an eviction, so that the value outlives any one
   * host.
   */
  private List<Placed> reserve(List<Placed> wanted, boolean mayEvict) {
    if (wanted.isEmpty()) {
      return wanted;
    }
    List<NodeLink> order = order(mayEvict);
    List<Placed> lacking = ask(order, wanted, mayEvict, (each, node) -> !sharesHost(each, node));
    return ask(
        order,
        lacking,
        mayEvict,
        (each, node) ->
            sharesHost(each, node) && (mayEvict || !isNew(each) || !hasOtherHost(each)));
  }

  private static boolean isNew(Placed each) {
    return each.value.entry().copies().isEmpty();
  }

  private static boolean sharesHost(Placed each, NodeInfo node) {
    for (NodeInfo holder : each.holders) {
      if (holder.host() == node.host()) {
        return true;
      }
    }
    return false;
  }

  private boolean hasOtherHost(Placed each) {
    return staying.stream().anyMatch(link -> !link.isFailing() && !sharesHost(each, link.info()));
  }

  /**
   * Returns the nodes in the order in which to try them: this host's first, then at random in
   * proportion to capacity. This host is not preferred for eviction, because old values on the
   * other hosts would then never be evicted.
   */
  private List<NodeLink> order(boolean mayEvict) {
    // The least of several exponential draws falls to each node in proportion to its rate.
    return staying.stream()
        .map(
            link ->
                new Candidate(
                    link,
                    link.isFailing(),
                    ThreadLocalRandom.current().nextExponential() / link.info().capacity()))
        .sorted(
            Comparator.comparing(Candidate::failing)
                .thenComparing(each -> mayEvict || !each.link.isMapped())
                .thenComparingDouble(Candidate::draw))
        .map(Candidate::link)
        .toList();
  }

  private List<Placed> ask(
      List<NodeLink> order,
      List<Placed> wanted,
      boolean mayEvict,
      BiPredicate<Placed, NodeInfo> suits) {
    List<Placed> lacking = wanted;
    int asked = 0;
    for (NodeLink link : order) {
      NodeInfo node = link.info();
      List<Placed> offered =
          lacking.stream()
              .filter(
                  each ->
                      ReplicaRef.HEADER_BYTES + each.size() <= node.capacity()
                          && !each.holders.contains(node)
                          && suits.test(each, node))
              .toList();
      // Without eviction to fall back on, or with many values to spread, every node may be needed.
      boolean isWorthAsking =
          mayEvict || asked < MAX_ASKED_FOR_ROOM || wanted.size() > 1 || !isNew(wanted.getFirst());
      if (!offered.isEmpty() && isWorthAsking) {
        asked++;
        Set<Placed> granted = reserveOn(link, offered, mayEvict);
        lacking = lacking.stream().filter(each -> !granted.contains(each)).toList();
      }
    }
    return lacking;
  }

  private Set<Placed> reserveOn(NodeLink link, List<Placed> offered, boolean mayEvict) {
    Set<Placed> granted = new HashSet<>();
    try {
      Grant grant = link.reserve(ticket, offered.stream().map(Placed::size).toList(), mayEvict);
      shortage = grant.shortage().compareTo(shortage) > 0 ? grant.shortage() : shortage;
      for (int i = 0; i < offered.size(); i++) {
        Placed each = offered.get(i);
        ReplicaRef block = grant.blocks().get(i).orElse(null);
        if (block != null) {
          granted.add(each);
          each.holders.add(link.info());
          each.copies.add(block);
          fills
              .computeIfAbsent(link, _ -> new ArrayList<>())
              .add(new Fill(block, each.value.bytes()));
        }
      }
    } catch (IOException e) {
      failure = cannotWrite(link, e);
    }
    return granted;
  }

  private static IOException cannotWrite(NodeLink link, IOException cause) {
    return new IOException(
        "cannot write to %s (%s).".formatted(link.info(), cause.getMessage()), cause);
  }

  private void fill() throws IOException {
    List<WriterLocks.Held> locks = new ArrayList<>();
    List<Runnable> jobs = new ArrayList<>();
    try {
      for (Map.Entry<NodeLink, List<Fill>> each : fills.entrySet()) {
        locks.add(each.getKey().lock(ticket));
        for (List<Fill> batch : Batches.of(each.getValue(), fill -> fill.bytes.size())) {
          jobs.add(() -> fill(each.getKey(), batch));
        }
      }
      var _ =
          executor.map(
              jobs.size(),
              i -> {
                jobs.get(i).run();
                return true;
              });
    } catch (UncheckedIOException e) {
      throw e.getCause();
    } finally {
      locks.forEach(WriterLocks.Held::close);
    }
  }

  private static void fill(NodeLink link, List<Fill> batch) {
    try {
      link.fill(batch.stream().map(Fill::block).toList(), batch.stream().map(Fill::bytes).toList());
    } catch (IOException e) {
      throw new UncheckedIOException(cannotWrite(link, e));
    }
  }

  private void throwNoRoom() throws IOException {
    if (failure != null) {
      throw failure;
    }
    String reason =
        switch (shortage) {
          case PROTECTED ->
              "pinned and leased values, and published versions, leave no room. Remove or unpin"
                  + " some, wait for their leases, or add memory";
          case SHARED_MEMORY_FULL ->
              "/dev/shm on a node's host has filled, so that node has only part of its memory. Free"
                  + " or enlarge /dev/shm";
          case BUSY ->
              "other writers, or readers that hold old versions, have kept the room for the whole"
                  + " timeout. Close versions once they are read, or add memory";
        };
    throw noRoom(values, reason, shortage == Grant.Shortage.BUSY);
  }

  private static NoRoomException noRoom(List<Placed> values, String reason, boolean isPassing) {
    String others = values.size() == 1 ? "" : " and %d more".formatted(values.size() - 1);
    return new NoRoomException(
        "Cannot store %s under \"%s\"%s: %s."
            .formatted(
                Sizes.format(values.stream().mapToLong(Placed::size).sum()),
                values.getFirst().value.entry().key(),
                others,
                reason),
        isPassing);
  }
}
