package io.muster.store.node;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.memory.PrivateRegion;
import io.muster.core.pool.Region;
import io.muster.store.index.ReplicaRef;
import io.muster.store.index.Ticket;
import io.muster.store.node.BlockTable.Block;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** The states of a block, in a pool with room for four. */
class BlockTableTest {
  private static final long SIZE = 1024 - ReplicaRef.HEADER_BYTES;
  private static final Ticket TICKET = new Ticket(1, 0, 1);

  private final Region region = new PrivateRegion(4 * 1024, ReplicaRef.HEADER_BYTES);
  private boolean writerHasLock;
  private final BlockTable table = new BlockTable(region, _ -> writerHasLock ? null : () -> {});

  @AfterEach
  void close() {
    region.close();
  }

  private Block reserve() {
    Block block = table.allocate(SIZE, true);
    table.assign(TICKET, List.of(block));
    return block;
  }

  private void settle(Block... unused) {
    Set<Long> stamps =
        Stream.of(unused).map(block -> block.copy().stamp()).collect(Collectors.toSet());
    table.reservations().forEach(reservation -> table.settle(reservation, stamps));
  }

  @Test
  void onlyTheBlocksThatTheIndexDidNotTakeAreFreed() {
    Block taken = reserve();
    Block unused = reserve();
    settle(unused);
    assertThat(table.holds(taken)).isTrue();
    assertThat(table.holds(unused)).isFalse();
    assertThat(table.reservations()).isEmpty();
    assertThat(table.beginFill(taken.copy().stamp()))
        .as("an indexed block is never written")
        .isNull();
  }

  @Test
  void aBlockStaysWhileItsWriterHasTheLock() {
    Block block = reserve();
    writerHasLock = true;
    settle(block);
    table.startAsNewNode();
    assertThat(table.holds(block)).isTrue();
    writerHasLock = false;
    settle(block);
    assertThat(table.allocator().usedBytes()).isZero();
  }

  @Test
  void aBlockStaysWhileAConnectionFillsIt() {
    Block block = reserve();
    assertThat(table.beginFill(block.copy().stamp())).isEqualTo(block);
    settle(block);
    assertThat(table.holds(block)).isTrue();
    table.endFill(block.copy().stamp());
    settle(block);
    assertThat(table.beginFill(block.copy().stamp())).isNull();
  }

  @Test
  void aDroppedBlockStaysReadableForItsLeaseUnlessRoomIsNeeded() {
    Block block = reserve();
    table.drop(block.copy().stamp(), TimeUnit.HOURS.toMicros(1));
    settle(block);
    table.freeExpired();
    assertThat(table.holds(block)).isTrue();
    table.freeDropped();
    assertThat(table.holds(block)).isFalse();
  }

  @Test
  void aReusedBlockIsNeitherReadNorFreedAsItsOldCopy() {
    Block old = reserve();
    table.drop(old.copy().stamp(), 0);
    Block reused = reserve();
    assertThat(reused.copy().offset()).isEqualTo(old.copy().offset());
    assertThat(table.holds(old)).isFalse();
    table.drop(old.copy().stamp(), 0);
    settle(old);
    assertThat(table.holds(reused)).isTrue();
  }
}
