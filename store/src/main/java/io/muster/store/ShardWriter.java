package io.muster.store;

import io.muster.store.client.ValueWriter;
import io.muster.store.data.Payload;
import io.muster.store.format.Shards;
import io.muster.store.index.Entry;
import java.util.List;
import java.util.stream.IntStream;

/** Stores all the shards of a tensor, so that those under one key are of one tensor. */
record ShardWriter(
    StoreSession session, ValueWriter.WriteOptions writeOptions, String key, List<Payload> shards) {
  ShardWriter {
    KeyChecks.check(Shards.keyOf(key, shards.size() - 1));
  }

  /** Stores none if any is there. Of two that race, the one that gets the first shard gets all. */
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

  /** Also removes the further shards of a split among more ranks. */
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
