package io.muster.store.node;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.memory.PrivateRegion;
import io.muster.core.pool.Region;
import io.muster.store.index.ReplicaRef;
import io.muster.store.node.BlockTable.Block;
import io.muster.store.node.BlockTable.LruKey;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** The states of a block, in a pool with room for four. */
class BlockTableTest {
  private static final long BLOCK_BYTES = 1024;
  private static final long LONG_LEASE_US = TimeUnit.HOURS.toMicros(1);

  private final Region region = new PrivateRegion(4 * BLOCK_BYTES, ReplicaRef.HEADER_BYTES);
  private final BlockTable table = new BlockTable(region);

  @AfterEach
  void close() {
    region.close();
  }

  private Block reserve(String key, long usedUs) {
    return table.reserve(key, BLOCK_BYTES - ReplicaRef.HEADER_BYTES, usedUs);
  }

  private Block put(String key, long usedUs) {
    Block block = reserve(key, usedUs);
    assertThat(table.release(block, true)).isTrue();
    return block;
  }

  private List<String> evictionOrder() {
    return table.after(LruKey.BEFORE_ALL, 10).stream().map(each -> each.getValue().key()).toList();
  }

  @Test
  void settledBlocksAreListedByLastUseAndOthersAreNot() {
    put("new", 30);
    Block old = put("old", 10);
    reserve("reserved", 0);
    table.abandon(reserve("abandoned", 0));
    assertThat(reserve("fifth", 0)).isNull();
    assertThat(evictionOrder()).containsExactly("old", "new");

    table.touch(new LruKey(10, old.copy().stamp()), 40);
    assertThat(evictionOrder()).containsExactly("new", "old");
  }

  @Test
  void aCopyThatTheIndexDidNotTakeIsFreed() {
    assertThat(table.release(reserve("a", 0), false)).isFalse();
    assertThat(table.allocator().usedBytes()).isZero();
  }

  @Test
  void aReservedBlockThatIsDroppedStaysUntilItsWriterIsDone() {
    Block block = reserve("a", 0);
    table.drop(block.copy().stamp(), 0);
    assertThat(table.holds(block)).isTrue();
    assertThat(table.release(block, true)).isFalse();
    assertThat(table.holds(block)).isFalse();
  }

  @Test
  void aDroppedBlockStaysReadableForItsLeaseUnlessRoomIsNeeded() {
    Block block = put("a", 0);
    table.drop(block.copy().stamp(), LONG_LEASE_US);
    table.tick();
    assertThat(table.holds(block)).isTrue();
    assertThat(evictionOrder()).isEmpty();
    table.freeDropped();
    assertThat(table.holds(block)).isFalse();
  }

  @Test
  void aReusedBlockIsNeitherReadNorFreedAsItsOldCopy() {
    Block old = put("old", 0);
    table.free(old);
    Block reused = put("reused", 0);
    assertThat(reused.copy().offset()).isEqualTo(old.copy().offset());
    assertThat(table.holds(old)).isFalse();
    table.free(old);
    assertThat(table.holds(reused)).isTrue();
  }
}
