package io.muster.store.node;

import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import java.util.List;
import java.util.Map;

/** Goes round a shelf, and frees the copies that a client left behind when it died. */
final class OrphanSweeper implements Runnable {
  private static final int COPIES_PER_RUN = 500;

  private final BlockTable shelf;
  private final Index index;
  private BlockTable.Age cursor = BlockTable.Age.BEFORE_ALL;

  OrphanSweeper(BlockTable shelf, Index index) {
    this.shelf = shelf;
    this.index = index;
  }

  @Override
  public void run() {
    shelf.tick();
    List<Map.Entry<BlockTable.Age, BlockTable.Item>> page = shelf.after(cursor, COPIES_PER_RUN);
    cursor = page.size() < COPIES_PER_RUN ? BlockTable.Age.BEFORE_ALL : page.getLast().getKey();
    Map<String, Entry> entries =
        index.getAll(page.stream().map(each -> each.getValue().key()).toList());
    for (Map.Entry<BlockTable.Age, BlockTable.Item> each : page) {
      BlockTable.Item item = each.getValue();
      Entry entry = entries.get(item.key());
      if (!item.isNamedBy(entry)) {
        shelf.drop(item.copy().stamp(), entry == null ? 0 : entry.leaseEndUs() - Entry.nowUs());
      }
    }
  }
}
