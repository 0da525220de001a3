package io.muster.store.client;

import io.muster.store.data.Payload;
import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.index.ReplicaRef;
import io.muster.store.index.RetryDeadline;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/** Puts, removes and pins values, and restores their lost copies. Thread-safe. */
public record ValueWriter(Index index, NodeLinks nodes, Duration timeout) {
  /** How a value is to be kept. */
  public record WriteOptions(int replicas, boolean pinned) {}

  /**
   * Stores a value. Returns false, and changes nothing, if the key has a value and {@code replace}
   * is false.
   *
   * <p>If a node turns out to have lost its copy just as the entry was committed, the put writes
   * the value again.
   */
  public boolean put(
      String key, Entry.Kind kind, Payload value, WriteOptions options, boolean replace) {
    Entry known = index.get(key);
    if (!replace && nodes.copiesOf(known) > 0) {
      return false;
    }
    RetryDeadline deadline = new RetryDeadline(timeout);
    // The entry that this put may overwrite even without `replace`: one whose copies are all lost,
    // or the put's own previous attempt.
    Entry displaced = known;
    for (boolean stored = false; ; stored = true) {
      long nowUs = Entry.nowUs();
      try (ReplicaPlacement placement = new ReplicaPlacement(nodes, key, value, nowUs)) {
        List<ReplicaRef> copies = placement.fill(List.of(), options.replicas, deadline);
        long id = ThreadLocalRandom.current().nextLong();
        Entry entry =
            new Entry(id, kind, value.size(), options.replicas, options.pinned, nowUs, 0, copies);
        boolean indexed = commit(key, displaced, entry, replace && !stored);
        if (placement.release(indexed) || !indexed) {
          return indexed || stored;
        }
        displaced = index.get(key);
        if (!Entry.areSame(displaced, entry)) {
          return true; // It has been replaced or removed already.
        }
      } catch (NoRoomException e) {
        if (stored) {
          // The put took effect earlier. The outcome is as if the node had died a moment after it.
          return true;
        }
        throw e;
      }
      deadline.pauseOrThrow("nodes keep losing the copies of \"" + key + "\".", null);
    }
  }

  /**
   * Puts the entry in the index, and drops the copies of the entry that it replaces. Returns
   * whether the index now has it.
   */
  private boolean commit(String key, @Nullable Entry displaced, Entry entry, boolean replace) {
    Index.Update overwrite =
        old ->
            !Entry.areSame(old, entry) && (old == null || replace || Entry.areSame(old, displaced))
                ? entry.replacing(old)
                : old;
    Index.Change change = index.update(key, displaced, overwrite);
    Entry old = change.before();
    if (old != null && !Entry.areSame(old, change.after())) {
      nodes.drop(old);
    }
    return Entry.areSame(change.after(), entry);
  }

  /** Writes the copies that an entry lacks, reading the bytes from a surviving copy. */
  public void restore(String key, Entry entry, Payload value) {
    try (ReplicaPlacement placement = new ReplicaPlacement(nodes, key, value, entry.usedUs())) {
      List<ReplicaRef> copies =
          placement.fill(entry.copies(), entry.replicas(), new RetryDeadline(Duration.ZERO));
      Index.Update addCopies =
          now ->
              now != null && Entry.areSame(now, entry) && lacks(now, copies)
                  ? now.with(copies)
                  : now;
      Entry after = index.update(key, addCopies).after();
      placement.release(after != null && after.copies().containsAll(copies));
    }
  }

  /** Returns whether the entry still needs these copies, and has none on their nodes. */
  private static boolean lacks(Entry entry, List<ReplicaRef> more) {
    return entry.copies().size() + more.size() <= entry.replicas()
        && entry.copies().stream()
            .noneMatch(copy -> more.stream().anyMatch(other -> other.node() == copy.node()));
  }

  /** Removes a value. A leased value is removed only by force. */
  public Index.Change remove(String key, boolean force) {
    Index.Change change = index.update(key, entry -> !force && isLeased(entry) ? entry : null);
    if (change.before() != null && change.after() == null) {
      nodes.drop(change.before());
    }
    return change;
  }

  /** A lease on a value whose copies are all lost protects nothing. */
  private boolean isLeased(@Nullable Entry entry) {
    return entry != null && entry.isLeased() && nodes.copiesOf(entry) > 0;
  }

  /** Sets whether a value is exempt from eviction. Returns whether the key has a value. */
  public boolean pin(String key, boolean pinned) {
    Index.Change change = index.update(key, entry -> entry == null ? null : entry.pinned(pinned));
    return nodes.copiesOf(change.after()) > 0;
  }
}
