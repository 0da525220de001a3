package io.muster.store.node;

import static java.util.Objects.requireNonNull;

import io.muster.core.pool.Allocator;
import io.muster.core.pool.FreeList;
import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.index.ReplicaRef;
import io.muster.store.node.BlockTable.Block;
import io.muster.store.node.BlockTable.LruKey;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Makes room in a node's pool by evicting values. It first works out, least recently used first,
 * which copies must go to free one contiguous range, and evicts only those. If no such range can be
 * freed, it evicts nothing.
 */
final class Evictor {
  /** How many entries are fetched from the index at once. */
  private static final int PAGE = 64;

  /**
   * How often victims are chosen. An attempt fails if another writer takes the room, or a reader
   * leases a victim.
   */
  private static final int MAX_ATTEMPTS = 8;

  private final BlockTable blocks;
  private final Index index;

  Evictor(BlockTable blocks, Index index) {
    this.blocks = blocks;
    this.index = index;
  }

  /** Returns a new reserved block, or null if eviction cannot make room for it. */
  synchronized @Nullable Block reserve(String key, long size, long usedUs) {
    blocks.freeDropped();
    for (int attempt = 0; ; attempt++) {
      Block block = blocks.reserve(key, size, usedUs);
      List<Block> victims =
          block == null && attempt < MAX_ATTEMPTS
              ? chooseVictims(ReplicaRef.HEADER_BYTES + size)
              : List.of();
      if (victims.isEmpty()) {
        return block != null ? block : blocks.reserve(key, size, usedUs);
      }
      victims.forEach(this::evict);
    }
  }

  /**
   * Frees blocks in a copy of the free list until a gap is large enough, and returns the blocks
   * that overlap the part of the gap that is needed.
   */
  private List<Block> chooseVictims(long blockBytes) {
    Allocator allocator = blocks.allocator();
    long needed = allocator.footprint(blockBytes);
    FreeList free = allocator.freeRanges();
    List<Block> candidates = new ArrayList<>();
    LruIterator lru = new LruIterator();
    for (Block block; (block = lru.next()) != null; ) {
      candidates.add(block);
      long offset = block.copy().offset();
      FreeList.Range gap = free.give(offset, allocator.footprint(block.blockBytes()));
      if (gap.length() >= needed) {
        long start = Math.min(offset, gap.end() - needed);
        return candidates.stream().filter(each -> each.overlaps(start, needed)).toList();
      }
    }
    return List.of();
  }

  private static boolean isProtected(Entry entry) {
    return entry.pinned() || entry.isLeased();
  }

  /**
   * Removes the whole value from the index, so that eviction never leaves a value with fewer copies
   * than were asked for.
   */
  private void evict(Block block) {
    Index.Update remove =
        entry -> entry != null && block.isIndexedBy(entry) && !isProtected(entry) ? null : entry;
    if (!block.isIndexedBy(index.update(block.key(), remove).after())) {
      blocks.free(block);
    }
  }

  /**
   * Yields the blocks that may be evicted, in the order of their last use according to the index.
   */
  private final class LruIterator {
    private final Map<Block, Optional<Entry>> entries = new HashMap<>();
    private LruKey cursor = LruKey.BEFORE_ALL;

    @Nullable Block next() {
      for (var head = blocks.after(cursor, 1); !head.isEmpty(); head = blocks.after(cursor, 1)) {
        Block block = head.getFirst().getValue();
        Entry entry = entryOf(block);
        cursor = head.getFirst().getKey();
        if (entry == null || !block.isIndexedBy(entry)) {
          return block;
        }
        if (entry.usedUs() > cursor.usedUs()) {
          blocks.touch(cursor, entry.usedUs());
        } else if (!isProtected(entry)) {
          return block;
        }
      }
      return null;
    }

    private @Nullable Entry entryOf(Block block) {
      if (!entries.containsKey(block)) {
        List<Block> page = new ArrayList<>(List.of(block));
        blocks.after(cursor, PAGE).forEach(each -> page.add(each.getValue()));
        Map<String, Entry> found = index.getAll(page.stream().map(Block::key).toList());
        page.forEach(each -> entries.putIfAbsent(each, Optional.ofNullable(found.get(each.key()))));
      }
      return requireNonNull(entries.get(block)).orElse(null);
    }
  }
}
