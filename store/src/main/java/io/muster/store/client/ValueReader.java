package io.muster.store.client;

import io.muster.core.MusterException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.internal.Log;
import io.muster.formats.Payload;
import io.muster.store.data.NodeLink;
import io.muster.store.index.Entry;
import io.muster.store.index.ReplicaRef;
import io.muster.store.net.RetryDeadline;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Reads values from their nearest copies, and falls back to the other copies. Thread-safe. */
public record ValueReader(NodeLinks nodes, CallExecutor executor, Duration timeout) {
  /**
   * The largest value that is fetched along with others, before it is known which bytes are wanted.
   */
  private static final int MAX_PREFETCH_BYTES = 16 << 10;

  /**
   * How much a value on a node that is not mapped counts for, beyond its size, when reads are
   * shared among threads. It stands for the round trip.
   */
  private static final long ROUND_TRIP_BYTES = 1 << 20;

  /** Aborts a read. The cause is the I/O error, or null if the node has freed the copy. */
  public static final class CopyUnavailable extends RuntimeException {
    CopyUnavailable(@Nullable IOException cause) {
      super(cause == null ? null : cause.getMessage(), cause, false, false);
    }
  }

  /**
   * Turns a value's bytes, with any metadata after them, into a result. A read from the payload
   * either gives the right bytes or aborts the decoding, which is then run again on the key's
   * current value.
   */
  public interface Decode<T> {
    /** Decodes the value at a position in the call's list. */
    T apply(int position, Entry entry, Payload bytes);
  }

  /**
   * Decodes values, several at once if they are large. If one throws, the others have still been
   * read.
   *
   * @param entries null for a value that does not exist
   * @param lookUpAgain gives the current entry in the place of one whose copies cannot be read
   */
  public <T> List<Optional<T>> read(
      List<@Nullable Entry> entries,
      Function<Entry, @Nullable Entry> lookUpAgain,
      Decode<T> decode) {
    List<List<Integer>> batches =
        Batches.of(
            IntStream.range(0, entries.size()).boxed().toList(),
            position -> costOf(entries.get(position)));
    List<List<Optional<T>>> results =
        executor.map(batches.size(), i -> readBatch(batches.get(i), entries, lookUpAgain, decode));
    return results.size() == 1
        ? results.getFirst()
        : results.stream().flatMap(List::stream).toList();
  }

  private long costOf(@Nullable Entry entry) {
    if (entry == null || entry.storedSize() <= MAX_PREFETCH_BYTES) {
      return entry == null ? 0 : entry.storedSize();
    }
    NodeLink link = nodes.linkTo(nearest(entry));
    return entry.storedSize() + (link != null && link.isMapped() ? 0 : ROUND_TRIP_BYTES);
  }

  private <T> List<Optional<T>> readBatch(
      List<Integer> positions,
      List<@Nullable Entry> entries,
      Function<Entry, @Nullable Entry> lookUpAgain,
      Decode<T> decode) {
    Map<Integer, Payload> prefetched =
        positions.size() > 1 ? prefetch(positions, entries) : Map.of();
    List<Optional<T>> results = new ArrayList<>();
    RuntimeException failure = null;
    for (int position : positions) {
      Entry entry = entries.get(position);
      Payload bytes = prefetched.get(position);
      try {
        results.add(
            entry != null && bytes != null
                ? Optional.of(decode.apply(position, entry, bytes))
                : readOne(position, entry, lookUpAgain, decode));
      } catch (OperationTimeoutException e) {
        throw e; // Each further value would take as long to fail.
      } catch (RuntimeException e) {
        failure = failure == null ? e : failure;
      }
    }
    if (failure != null) {
      throw failure;
    }
    return Collections.unmodifiableList(results);
  }

  /**
   * Fetches the small values on each node that is not mapped in one request, as far as that works.
   */
  private Map<Integer, Payload> prefetch(List<Integer> positions, List<@Nullable Entry> entries) {
    Map<NodeLink, Map<Integer, NodeLink.Part>> byNode = new HashMap<>();
    for (int position : positions) {
      Entry entry = entries.get(position);
      if (entry != null && entry.storedSize() >= 0 && entry.storedSize() <= MAX_PREFETCH_BYTES) {
        ReplicaRef copy = nearest(entry);
        NodeLink link = nodes.linkTo(copy);
        if (link != null && !link.isMapped()) {
          byNode
              .computeIfAbsent(link, _ -> new LinkedHashMap<>())
              .put(position, new NodeLink.Part(copy, 0, entry.storedSize()));
        }
      }
    }
    Map<Integer, Payload> fetched = new HashMap<>();
    byNode.forEach((link, parts) -> fetch(link, parts, fetched));
    return fetched;
  }

  private static void fetch(
      NodeLink link, Map<Integer, NodeLink.Part> parts, Map<Integer, Payload> fetched) {
    MemorySegment all =
        MemorySegment.ofArray(
            new byte[(int) parts.values().stream().mapToLong(NodeLink.Part::length).sum()]);
    try {
      if (link.read(List.copyOf(parts.values()), all)) {
        long offset = 0;
        for (Map.Entry<Integer, NodeLink.Part> each : parts.entrySet()) {
          fetched.put(each.getKey(), Payload.of(all.asSlice(offset, each.getValue().length())));
          offset += each.getValue().length();
        }
      }
    } catch (IOException e) {
      Log.debug("The values will be read one by one.", e);
    }
  }

  private <T> Optional<T> readOne(
      int position,
      @Nullable Entry first,
      Function<Entry, @Nullable Entry> lookUpAgain,
      Decode<T> decode) {
    RetryDeadline deadline = null;
    for (Entry entry = first; entry != null; entry = lookUpAgain.apply(entry)) {
      try {
        return Optional.of(decode.apply(position, entry, bytesOf(entry)));
      } catch (CopyUnavailable e) {
        deadline = deadline == null ? new RetryDeadline(timeout) : deadline;
        deadline.pauseOrThrow(
            e.getMessage() != null
                ? e.getMessage()
                : "\""
                    + entry.key()
                    + "\" is replaced faster than it can be read. Take a longer lease.",
            e.getCause());
      }
    }
    return Optional.empty();
  }

  /**
   * Returns a mapped copy if there is one, and otherwise a random one whose node has been
   * answering.
   */
  private ReplicaRef nearest(Entry entry) {
    List<ReplicaRef> copies = entry.copies();
    ReplicaRef best = copies.getFirst();
    int start = ThreadLocalRandom.current().nextInt(copies.size());
    for (int i = 0; copies.size() > 1 && i < copies.size(); i++) {
      ReplicaRef copy = copies.get((start + i) % copies.size());
      NodeLink link = nodes.linkTo(copy);
      if (link != null && link.isMapped()) {
        return copy;
      }
      best = link != null && !link.isFailing() ? copy : best;
    }
    return best;
  }

  /**
   * Returns a value's bytes. Reading them throws {@link CopyUnavailable} if no copy can be read.
   */
  public Payload bytesOf(Entry entry) {
    ReplicaRef first = nearest(entry);
    NodeLink link = nodes.linkTo(first);
    if (entry.size() < 0 || (link != null && entry.storedSize() > link.info().capacity())) {
      throw new MusterException(
          "The index has a value of %d bytes, which its node cannot hold.".formatted(entry.size()));
    }
    return new Payload(
        entry.storedSize(),
        (offset, target) -> {
          CopyUnavailable failure = tryRead(first, offset, target);
          for (Iterator<ReplicaRef> others = entry.copies().iterator();
              failure != null && others.hasNext(); ) {
            ReplicaRef copy = others.next();
            failure = copy.equals(first) ? failure : tryRead(copy, offset, target);
          }
          if (failure != null) {
            throw failure;
          }
        });
  }

  private @Nullable CopyUnavailable tryRead(ReplicaRef copy, long offset, MemorySegment target) {
    NodeLink link = nodes.linkTo(copy);
    if (link == null) {
      return new CopyUnavailable(null);
    }
    try {
      return link.read(List.of(new NodeLink.Part(copy, offset, target.byteSize())), target)
          ? null
          : new CopyUnavailable(null);
    } catch (IOException e) {
      return new CopyUnavailable(
          new IOException("cannot read from %s (%s).".formatted(link.info(), e.getMessage()), e));
    }
  }
}
