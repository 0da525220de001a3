package io.muster.store;

import io.muster.store.client.ValueWriter;
import io.muster.store.data.Payload;
import io.muster.store.format.Shards;
import io.muster.store.index.Entry;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Stores all the shards of one tensor, and keeps them from mixing with another tensor's shards
 * under the same key.
 */
record ShardWriter(
    StoreSession session, ValueWriter.WriteOptions writeOptions, String key, List<Payload> shards) {
  ShardWriter {
    KeyChecks.check(Shards.keyOf(key, shards.size() - 1));
  }

  /**
   * Stores the shards, unless any of them exists. If two puts race, the one that stores shard 0
   * stores all.
   */
  boolean put() {
    List<String> keys =
        IntStream.range(0, shards.size()).mapToObj(rank -> Shards.keyOf(key, rank)).toList();
    if (session.guard.call(
            () ->
                session.index.getAll(keys).values().stream()
                    .anyMatch(entry -> session.nodes.copiesOf(entry) > 0))
        || !write(0, false)) {
      return false;
    }
    var _ = session.executor.map(shards.size() - 1, i -> write(i + 1, true));
    return true;
  }

  /** Replaces the shards, and removes those left over from a split among more ranks. */
  boolean upsert() {
    var _ = session.executor.map(shards.size(), rank -> write(rank, true));
    int rank = shards.size();
    while (discard(rank)) {
      rank++;
    }
    return true;
  }

  private boolean write(int rank, boolean replace) {
    return session.guard.call(
        () ->
            session.writer.put(
                Shards.keyOf(key, rank),
                Entry.Kind.TENSOR,
                shards.get(rank),
                writeOptions,
                replace));
  }

  private boolean discard(int rank) {
    return session.guard.call(
        () -> session.writer.remove(Shards.keyOf(key, rank), true) == Removal.REMOVED);
  }
}
