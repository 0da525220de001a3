package io.muster.store.node;

import static java.util.Objects.requireNonNull;

import io.muster.core.pool.Allocator;
import io.muster.core.pool.FreeList;
import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.index.ReplicaRef;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Makes room on a shelf. It first works out, least recently used first, which copies would have to
 * go for one block to be free, and evicts only those. If no such block can be had, it evicts
 * nothing.
 */
final class Evictor {
  private static final int PAGE = 64;

  /** Another writer may take the room, or a reader lease a victim. */
  private static final int MAX_ATTEMPTS = 8;

  private final BlockTable shelf;
  private final Index index;

  Evictor(BlockTable shelf, Index index) {
    this.shelf = shelf;
    this.index = index;
  }

  /** Returns a new block that is held, or null if there is no room even so. */
  synchronized BlockTable.@Nullable Item reserve(String key, long size, long usedUs) {
    shelf.freeDropped();
    for (int attempt = 0; ; attempt++) {
      BlockTable.Item item = shelf.reserve(key, size, usedUs);
      List<BlockTable.Item> victims =
          item == null && attempt < MAX_ATTEMPTS
              ? choose(ReplicaRef.HEADER_BYTES + size)
              : List.of();
      if (victims.isEmpty()) {
        return item != null ? item : shelf.reserve(key, size, usedUs);
      }
      victims.forEach(this::evict);
    }
  }

  private List<BlockTable.Item> choose(long blockBytes) {
    Allocator allocator = shelf.allocator();
    long needed = allocator.footprint(blockBytes);
    FreeList room = allocator.freeRanges();
    List<BlockTable.Item> spared = new ArrayList<>();
    Queue queue = new Queue();
    for (BlockTable.Item item; (item = queue.next()) != null; ) {
      spared.add(item);
      long offset = item.copy().offset();
      FreeList.Range gap = room.give(offset, allocator.footprint(item.blockBytes()));
      if (gap.length() >= needed) {
        long start = Math.min(offset, gap.end() - needed);
        return spared.stream()
            .filter(
                each ->
                    each.copy().offset() < start + needed
                        && each.copy().offset() + each.blockBytes() > start)
            .toList();
      }
    }
    return List.of();
  }

  private static boolean isProtected(Entry entry) {
    return entry.pinned() || entry.isLeased();
  }

  /** Evicts the whole value, which thus never has fewer copies than were asked for. */
  private void evict(BlockTable.Item item) {
    Index.Change change =
        index.update(
            item.key(),
            entry -> entry != null && item.isNamedBy(entry) && !isProtected(entry) ? null : entry);
    if (!item.isNamedBy(change.after())) {
      shelf.free(item);
    }
  }

  /** The copies that may go, in the order of their last use as the index has it. */
  private final class Queue {
    private final Map<BlockTable.Item, Optional<Entry>> entries = new HashMap<>();
    private BlockTable.Age cursor = BlockTable.Age.BEFORE_ALL;

    BlockTable.@Nullable Item next() {
      for (var head = shelf.after(cursor, 1); !head.isEmpty(); head = shelf.after(cursor, 1)) {
        BlockTable.Item item = head.getFirst().getValue();
        Entry entry = entryOf(item);
        cursor = head.getFirst().getKey();
        if (entry == null || !item.isNamedBy(entry)) {
          return item;
        }
        if (entry.usedUs() > cursor.usedUs()) {
          shelf.touch(cursor, entry.usedUs());
        } else if (!isProtected(entry)) {
          return item;
        }
      }
      return null;
    }

    private @Nullable Entry entryOf(BlockTable.Item item) {
      if (!entries.containsKey(item)) {
        List<BlockTable.Item> page =
            Stream.concat(
                    Stream.of(item), shelf.after(cursor, PAGE).stream().map(Map.Entry::getValue))
                .toList();
        Map<String, Entry> found = index.getAll(page.stream().map(BlockTable.Item::key).toList());
        page.forEach(each -> entries.putIfAbsent(each, Optional.ofNullable(found.get(each.key()))));
      }
      return requireNonNull(entries.get(item)).orElse(null);
    }
  }
}
