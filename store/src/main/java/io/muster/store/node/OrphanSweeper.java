package io.muster.store.node;

import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.node.BlockTable.Block;
import io.muster.store.node.BlockTable.LruKey;
import java.util.List;
import java.util.Map;

/**
 * Frees the blocks that the index does not refer to, such as those of a client that died in a put.
 * Each run checks one page of the table.
 */
final class OrphanSweeper implements Runnable {
  private static final int COPIES_PER_RUN = 500;

  private final BlockTable blocks;
  private final Index index;
  private LruKey cursor = LruKey.BEFORE_ALL;

  OrphanSweeper(BlockTable blocks, Index index) {
    this.blocks = blocks;
    this.index = index;
  }

  @Override
  public void run() {
    blocks.tick();
    List<Map.Entry<LruKey, Block>> page = blocks.after(cursor, COPIES_PER_RUN);
    cursor = page.size() < COPIES_PER_RUN ? LruKey.BEFORE_ALL : page.getLast().getKey();
    Map<String, Entry> entries =
        index.getAll(page.stream().map(each -> each.getValue().key()).toList());
    for (Map.Entry<LruKey, Block> each : page) {
      Block block = each.getValue();
      Entry entry = entries.get(block.key());
      if (!block.isIndexedBy(entry)) {
        blocks.drop(block.copy().stamp(), entry == null ? 0 : entry.leaseEndUs() - Entry.nowUs());
      }
    }
  }
}
