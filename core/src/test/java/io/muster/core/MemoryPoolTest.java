package io.muster.core;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** With the behaviour of LMCache's tests of its L1 memory manager. */
class MemoryPoolTest {
  private static final long MIB = 1 << 20;
  private static final TensorLayout BLOCK = TensorLayout.of(DType.BFLOAT16, 100, 2, 512);
  private static final TensorLayout EIGHT_MIB = TensorLayout.of(DType.FLOAT32, 2048, 1024);

  private static MemoryPool pool(long mib, long initialMib) {
    return MemoryPool.builder(mib * MIB).initialSize(initialMib * MIB).alignment(4096).build();
  }

  /** Lazy, and not. */
  @ParameterizedTest
  @CsvSource({"64, 1", "64, 5", "128, 2", "0, 0"})
  void allocatesAsManyValidObjectsAsAsked(long initialMib, int count) {
    try (MemoryPool pool = pool(128, initialMib)) {
      List<PooledObject> objects = pool.allocate(BLOCK, count).orElseThrow();
      assertThat(objects).hasSize(count).allMatch(PooledObject::isValid);
      assertThat(objects).allMatch(object -> object.segment().address() % 4096 == 0);
      assertThat(objects)
          .allMatch(object -> object.tensors().toString().equals("[BFLOAT16[100, 2, 512]]"));
      assertThat(pool.usedBytes()).isEqualTo(count * 204_800L);
    }
  }

  @Test
  void anObjectMayHoldSeveralTensors() {
    try (MemoryPool pool = pool(128, 1)) {
      TensorLayout layout =
          TensorLayout.of(DType.INT8, 3)
              .and(DType.INT64, 2)
              .and(DType.FLOAT16, 0, 7)
              .and(DType.BFLOAT16, 100, 2, 512);
      List<Tensor> tensors =
          pool.allocate(layout, 2).orElseThrow().stream()
              .flatMap(object -> object.tensors().stream())
              .toList();
      assertThat(tensors).hasSize(8).allMatch(tensor -> tensor.segment().address() % 64 == 0);
      for (int i = 0; i < 8; i++) {
        tensors.get(i).segment().fill((byte) i);
      }
      for (int i = 0; i < 8; i++) {
        byte[] expected = new byte[(int) tensors.get(i).segment().byteSize()];
        Arrays.fill(expected, (byte) i);
        assertThat(tensors.get(i).segment().toArray(ValueLayout.JAVA_BYTE)).isEqualTo(expected);
      }
    }
  }

  @Test
  void outOfMemoryIsAResultAndTakesNothing() {
    try (MemoryPool pool = pool(64, 64)) {
      assertThat(pool.allocate(EIGHT_MIB, 10)).isEmpty();
      assertThat(pool.allocate(TensorLayout.of(DType.INT8, 1L << 60), Integer.MAX_VALUE)).isEmpty();
      assertThat(pool.allocate(EIGHT_MIB, 0)).contains(List.of());
      List<PooledObject> all = pool.allocate(EIGHT_MIB, 8).orElseThrow();
      pool.free(List.of(all.get(0), all.get(1), all.get(3), all.get(5)));
      assertThat(pool.allocate(TensorLayout.of(DType.INT8, 16 * MIB), 2))
          .as("only one gap is wide enough")
          .isEmpty();
      assertThat(pool.usedBytes()).isEqualTo(32 * MIB);
    }
  }

  @Test
  void freeInvalidatesAnObjectAndAllViewsOfIt() {
    try (MemoryPool pool = pool(128, 1);
        MemoryPool other = pool(1, 0)) {
      List<PooledObject> objects = pool.allocate(BLOCK, 2).orElseThrow();
      PooledObject first = objects.getFirst();
      Tensor view = first.tensors().getFirst().slice(1, 1);
      pool.free(List.of());
      assertThatThrownBy(() -> pool.free(List.of(first, first)))
          .hasMessageContaining("listed twice");
      assertThatThrownBy(() -> other.free(objects)).hasMessageContaining("another pool");
      pool.free(List.of(first));
      assertThat(first.isValid()).isFalse();
      assertThatThrownBy(first::tensors).isInstanceOf(IllegalStateException.class);
      assertThatThrownBy(() -> view.getDouble(0)).isInstanceOf(IllegalStateException.class);
      assertThatThrownBy(() -> pool.free(objects.reversed()))
          .hasMessageContaining("has been freed");
      assertThat(objects.getLast().isValid()).isTrue();
      pool.close();
      assertThat(objects.getLast().isValid()).isFalse();
      assertThatThrownBy(() -> pool.allocate(BLOCK, 1)).hasMessageContaining("closed");
    }
  }

  @Test
  void freedRoomIsUsedAgain() {
    try (MemoryPool pool = pool(128, 1)) {
      for (int cycle = 0; cycle < 5; cycle++) {
        List<PooledObject> first = pool.allocate(BLOCK, 2).orElseThrow();
        List<PooledObject> second = pool.allocate(BLOCK, 2).orElseThrow();
        long address = first.getFirst().segment().address();
        pool.free(first);
        List<PooledObject> third = pool.allocate(BLOCK, 2).orElseThrow();
        assertThat(third).anyMatch(object -> object.segment().address() == address);
        pool.free(second);
        pool.free(third);
      }
      assertThat(pool.committedBytes()).isEqualTo(MIB);
    }
  }

  @ParameterizedTest
  @ValueSource(longs = {64, 128})
  void theDescriptorStaysAsThePoolGrows(long initialMib) {
    try (MemoryPool pool = pool(128, initialMib)) {
      long address = pool.descriptor().address();
      assertThat(pool.committedBytes()).isEqualTo(initialMib * MIB);
      assertThat(
              pool.allocate(TensorLayout.of(DType.INT8, 128 * MIB), 1)
                  .orElseThrow()
                  .getFirst()
                  .segment()
                  .address())
          .isEqualTo(address);
      assertThat(pool.descriptor().address()).isEqualTo(address).isNotZero();
      assertThat(address % 4096).isZero();
      assertThat(pool.descriptor().size()).isEqualTo(128 * MIB).isEqualTo(pool.committedBytes());
      assertThat(pool.descriptor().alignment()).isEqualTo(4096);
    }
  }

  @Test
  void badSettingsAreNamed() {
    assertThatThrownBy(() -> MemoryPool.builder(0)).hasMessageContaining("size is 0");
    assertThatThrownBy(() -> MemoryPool.builder(10).initialSize(11))
        .hasMessageContaining("0 to its size, 10");
    assertThatThrownBy(() -> MemoryPool.builder(MIB).alignment(100))
        .hasMessageContaining("power of two");
    assertThatThrownBy(() -> MemoryPool.builder(1L << 48).build())
        .hasMessageContaining("refuses to reserve");
  }

  /** Remembers what is pinned. */
  private static final class Pins implements MemoryPool.Pinner {
    final Set<MemorySegment> ranges = ConcurrentHashMap.newKeySet();

    @Override
    public boolean pin(MemorySegment range) {
      return ranges.add(range);
    }

    @Override
    public void unpin(MemorySegment range) {
      assertThat(ranges.remove(range)).isTrue();
    }

    boolean holdInOne(MemorySegment memory) {
      return ranges.stream()
          .anyMatch(
              range ->
                  range.address() <= memory.address()
                      && memory.address() + memory.byteSize()
                          <= range.address() + range.byteSize());
    }
  }

  /** No two objects ever share a byte, and in the end the room is one chunk again. */
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void threadsAllocateAndFreeAtOnce(boolean pinned) throws Exception {
    Pins pins = new Pins();
    MemoryPool.Builder builder = MemoryPool.builder(8 * MIB).initialSize(MIB / 4);
    try (MemoryPool pool = (pinned ? builder.pinner(pins) : builder).build();
        ExecutorService threads = Executors.newFixedThreadPool(10)) {
      List<Callable<Integer>> tasks =
          IntStream.range(0, 10)
              .<Callable<Integer>>mapToObj(seed -> () -> churn(pool, seed, pinned ? pins : null))
              .toList();
      int refusals = 0;
      for (Future<Integer> task : threads.invokeAll(tasks)) {
        refusals += task.get();
      }
      assertThat(refusals).isBetween(1, 999);
      assertThat(pool.allocate(TensorLayout.of(DType.INT8, 8 * MIB), 1)).isPresent();
    }
    assertThat(pins.ranges).isEmpty();
  }

  private static int churn(MemoryPool pool, int seed, Pins pins) {
    Random random = new Random(seed);
    int refusals = 0;
    for (int i = 0; i < 100; i++) {
      int count = 1 + random.nextInt(i % 10 == 0 ? 200 : 4);
      List<PooledObject> objects =
          pool.allocate(TensorLayout.of(DType.INT8, 2 + random.nextInt(300_000)), count)
              .orElse(List.of());
      assertThat(objects.size()).as("seed " + seed).isIn(0, count);
      refusals += objects.isEmpty() ? 1 : 0;
      objects.forEach(object -> object.segment().fill((byte) seed));
      for (PooledObject object : objects) {
        MemorySegment memory = object.segment();
        assertThat(memory.get(ValueLayout.JAVA_BYTE, 0)).as("seed " + seed).isEqualTo((byte) seed);
        assertThat(memory.asSlice(1).mismatch(memory.asSlice(0, memory.byteSize() - 1)))
            .as("seed " + seed)
            .isEqualTo(-1);
        assertThat(pins == null || pins.holdInOne(memory)).as("seed " + seed).isTrue();
      }
      pool.free(objects);
    }
    return refusals;
  }
}
