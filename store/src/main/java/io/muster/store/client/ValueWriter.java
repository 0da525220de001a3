package io.muster.store.client;

import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.index.VersionId;
import io.muster.store.net.RetryDeadline;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Puts values, publishes versions, and adds copies. Thread-safe. */
public record ValueWriter(Index index, NodeLinks nodes, CallExecutor executor, Duration timeout) {
  /** Has the index refer to written copies. Gives null if they must be written again. */
  private interface Commit<T> {
    @Nullable T apply(Index.Call call, List<Entry> entries);
  }

  public ValueWriter withTimeout(Duration other) {
    return new ValueWriter(index, nodes, executor, other);
  }

  /**
   * Stores values, each on its own: if one throws, the others have still been handled. Returns
   * whether each was stored, which it is not if its key has a value and {@code replace} is false.
   */
  public List<Boolean> put(List<NewValue> values, boolean replace) {
    List<List<NewValue>> batches = Batches.of(values, value -> value.bytes().size());
    return executor.map(batches.size(), i -> putBatch(batches.get(i), replace)).stream()
        .flatMap(List::stream)
        .toList();
  }

  private List<Boolean> putBatch(List<NewValue> batch, boolean replace) {
    try {
      return replace ? putAll(batch, true) : putAbsent(batch);
    } catch (NoRoomException e) {
      if (batch.size() == 1) {
        throw e;
      }
      // One by one, later values can evict earlier ones, and one that is too large fails alone.
      return executor.map(batch.size(), i -> putBatch(List.of(batch.get(i)), replace).getFirst());
    }
  }

  /** Looks first, so that no bytes are written for a key that has a value. */
  private List<Boolean> putAbsent(List<NewValue> batch) {
    List<@Nullable Entry> known =
        index.lookUp(batch.stream().map(value -> value.entry().key()).toList(), Index.NO_USE);
    List<NewValue> absent =
        IntStream.range(0, batch.size())
            .filter(i -> known.get(i) == null)
            .mapToObj(batch::get)
            .toList();
    Iterator<Boolean> stored = putAll(absent, false).iterator();
    List<Boolean> results = new ArrayList<>();
    known.forEach(entry -> results.add(entry == null && stored.next()));
    return results;
  }

  /** Stores up to {@link Entry#MAX_BATCH} values at once, or none of them. */
  public List<Boolean> putAll(List<NewValue> values, boolean replace) {
    return values.isEmpty()
        ? List.of()
        : write(() -> values, true, (call, entries) -> call.put(entries, replace));
  }

  /**
   * Publishes tensors as one version, and returns its number, which is at least that of {@code
   * least}.
   */
  public long publish(VersionId least, List<NewValue> tensors) {
    return write(() -> tensors, true, (call, entries) -> call.publish(least, entries));
  }

  /** Writes the copies that values lack, as far as there are nodes for them. */
  public void addCopies(List<NewValue> values, boolean mayEvict) {
    var _ =
        write(
            () -> {
              int most = Math.max(1, nodes.staying().size());
              return values.stream()
                  .map(
                      each ->
                          new NewValue(each.entry(), each.bytes(), Math.min(each.copies(), most)))
                  .toList();
            },
            mayEvict,
            (call, entries) ->
                call.addCopies(entries.stream().map(Entry::copies).toList()) ? true : null);
  }

  /**
   * Each attempt has a ticket of its own. A failed one is aborted, which frees its blocks, so
   * writers that wait for each other's room hold none meanwhile.
   */
  private <T> T write(Supplier<List<NewValue>> values, boolean mayEvict, Commit<T> commit) {
    // It starts at the first failure, because a large value can take longer than the timeout.
    RetryDeadline deadline = null;
    while (true) {
      Set<Long> known = nodes.ids();
      Exception failure = null;
      try (Index.Call call = index.begin()) {
        try {
          T result =
              commit.apply(
                  call,
                  new ReplicaPlacement(nodes, executor, call.ticket(), timeout, values.get())
                      .write(mayEvict));
          if (result != null) {
            return result;
          }
        } catch (NoRoomException | IOException e) {
          failure = e;
          call.abort();
        }
      }
      deadline = deadline == null ? new RetryDeadline(timeout) : deadline;
      nodes.refresh();
      if (failure instanceof NoRoomException full
          && (deadline.hasPassed() || (!full.isPassing && known.containsAll(nodes.ids())))) {
        throw full;
      }
      if (failure instanceof NoRoomException) {
        deadline.pause();
      } else {
        deadline.pauseOrThrow(
            failure == null
                ? "nodes keep leaving while a value is written."
                : String.valueOf(failure.getMessage()),
            failure);
      }
    }
  }
}
