package io.muster.store.node;

import io.muster.core.pool.FreeList;
import io.muster.store.index.Entry;
import io.muster.store.index.EvictionPage;
import io.muster.store.index.Index;
import io.muster.store.index.ReplicaRef;
import io.muster.store.node.BlockTable.Block;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Works out which copies must go for some new blocks to fit. It frees copies in a copy of the free
 * list, the least recently used first, until a gap is large enough, and then picks only those that
 * lie in the part of the gap that is needed.
 */
final class EvictionPlan {
  /** How many copies are fetched from the index at first. Each further page is twice as long. */
  private static final int FIRST_PAGE = 16;

  private final BlockTable blocks;
  private final Index index;
  private final FreeList free;

  /** The copies that have been freed in {@link #free}. */
  private final List<Block> candidates = new ArrayList<>();

  /**
   * All blocks that have been freed in {@link #free}. A copy that is used meanwhile is listed
   * twice.
   */
  private final Set<Block> seen = new HashSet<>();

  private final Deque<Long> fetched = new ArrayDeque<>();
  private @Nullable EvictionPage lastPage;
  private int pageSize = FIRST_PAGE;

  /** The smallest block that has not fitted. */
  private long smallestUnplaced = Long.MAX_VALUE;

  /** Plans for values of these sizes, as many of them as can fit. */
  EvictionPlan(BlockTable blocks, Index index, List<Long> sizes) {
    this.blocks = blocks;
    this.index = index;
    free = blocks.allocator().freeRanges();
    for (long size : sizes) {
      long needed = footprint(size);
      boolean placed = free.take(needed) >= 0 || evictFor(needed);
      smallestUnplaced = placed ? smallestUnplaced : Math.min(smallestUnplaced, needed);
    }
  }

  private long footprint(long size) {
    return blocks.allocator().footprint(ReplicaRef.HEADER_BYTES + size);
  }

  private boolean evictFor(long needed) {
    for (Block block; (block = nextEvictable()) != null; ) {
      long offset = block.copy().offset();
      candidates.add(block);
      FreeList.Range gap = free.give(offset, footprint(block.size()));
      if (gap.length() >= needed) {
        free.takeFrom(gap, Math.min(offset, gap.end() - needed), needed);
        return true;
      }
    }
    return false;
  }

  private @Nullable Block nextEvictable() {
    while (true) {
      if (fetched.isEmpty() && (lastPage == null || !lastPage.stamps().isEmpty())) {
        lastPage =
            index.evictable(blocks.node(), lastPage == null ? 0 : lastPage.cursor(), pageSize);
        fetched.addAll(lastPage.stamps());
        pageSize = Math.min(2 * pageSize, Entry.MAX_BATCH);
      }
      if (fetched.isEmpty()) {
        return null;
      }
      Block block = blocks.find(fetched.remove());
      if (block != null && isNew(block)) {
        return block;
      }
    }
  }

  /** A block that was freed just before the free list was copied is in that list already. */
  private boolean isNew(Block block) {
    return seen.add(block) && blocks.holds(block);
  }

  /** Returns the stamps of the copies to evict: those whose place the plan has given away. */
  List<Long> victims() {
    return candidates.stream()
        .filter(block -> !free.covers(block.copy().offset(), footprint(block.size())))
        .map(block -> block.copy().stamp())
        .toList();
  }

  /**
   * Returns whether another block may fit once these writers, and the readers of old versions, are
   * done.
   */
  boolean mayFitAfter(List<BlockTable.Reservation> writers) {
    if (lastPage != null && lastPage.hasOldVersions()) {
      return true;
    }
    for (BlockTable.Reservation writer : writers) {
      for (Block block : writer.blocks) {
        if (isNew(block)
            && free.give(block.copy().offset(), footprint(block.size())).length()
                >= smallestUnplaced) {
          return true;
        }
      }
    }
    return false;
  }
}
