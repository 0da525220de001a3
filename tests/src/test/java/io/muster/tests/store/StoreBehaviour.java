package io.muster.tests.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.DType;
import io.muster.core.MemoryPool;
import io.muster.core.Tensor;
import io.muster.core.TensorLayout;
import io.muster.store.AsyncTensorStore;
import io.muster.store.PublishedVersion;
import io.muster.store.RegisteredBuffer;
import io.muster.store.Removal;
import io.muster.store.StoreFullException;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import io.muster.tests.Fixtures;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * What every store does. It includes the behaviour of Mooncake's tests of its store, sync and
 * async.
 */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class StoreBehaviour {
  /** Takes no leases, so that each test can start empty. */
  private TensorStore store;

  private AsyncTensorStore async;

  /** Returns a store with room for 100 MiB. */
  abstract TensorStore store();

  @BeforeEach
  void empty() {
    store = store().withLease(Duration.ZERO);
    async = store.async();
    async.removeAll().join();
    store.versions().keySet().forEach(store::unpublish);
    assertThat(store.stats().keys()).isZero();
  }

  static byte[] randomBytes(int count, long seed) {
    byte[] bytes = new byte[count];
    new SplittableRandom(seed).nextBytes(bytes);
    return bytes;
  }

  private static Tensor random(DType dtype, long... shape) {
    int bytes = (int) LongStream.of(shape).reduce(dtype.byteSize(), (a, b) -> a * b);
    return Tensor.wrap(
        MemorySegment.ofArray(randomBytes(bytes, ThreadLocalRandom.current().nextLong())),
        dtype,
        shape);
  }

  private static void assertSame(Tensor actual, Tensor expected) {
    assertThat(actual).hasToString(expected.toString());
    assertThat(actual.segment().mismatch(expected.segment())).as("%s", expected).isEqualTo(-1);
  }

  private static List<String> keys(String prefix, int count) {
    return IntStream.range(0, count).mapToObj(i -> prefix + i).toList();
  }

  private List<RegisteredBuffer> slices(RegisteredBuffer whole, int count) {
    long each = whole.segment().byteSize() / count;
    return IntStream.range(0, count).mapToObj(i -> whole.slice(i * each, each)).toList();
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 27, 10 << 20})
  void bytesComeBack(int count) {
    byte[] value = randomBytes(count, count);
    assertThat(async.put("bytes", value).join()).isTrue();
    assertThat(Arrays.mismatch(async.get("bytes").join().orElseThrow(), value)).isEqualTo(-1);
    assertThat(async.size("bytes").join()).hasValue(count);
    assertThat(async.get("other").join()).isEmpty();
  }

  @Test
  void batchesKeepTheirOrder() {
    List<String> keys = keys("batch ", 10);
    List<byte[]> values = IntStream.range(0, 10).mapToObj(i -> randomBytes(i, i)).toList();
    assertThat(async.put(keys, values).join()).hasSize(10).containsOnly(true);
    assertThat(async.get(keys).join().stream().map(Optional::orElseThrow))
        .containsExactlyElementsOf(values);
    assertThat(async.exists("batch 3").join()).isTrue();
    assertThat(async.exists("none").join()).isFalse();
    assertThat(async.exists(List.of("batch 3", "none", "batch 3")).join())
        .containsExactly(true, false, true);
    assertThat(async.size(List.of("batch 3", "none")).join())
        .containsExactly(OptionalLong.of(3), OptionalLong.empty());
    assertThat(async.remove(List.of("batch 3", "none")).join())
        .containsExactly(Removal.REMOVED, Removal.ABSENT);
    assertThat(async.removeAll().join()).isEqualTo(9);
    assertThat(store.exists(keys)).containsOnly(false);
    assertThat(store.stats().usedBytes()).isZero();
    assertThat(store.get(List.of())).isEmpty();
  }

  @Test
  void aPutKeepsTheOldValueAndAnUpsertReplacesIt() {
    List<CompletableFuture<Boolean>> racers =
        IntStream.range(0, 12).mapToObj(i -> async.put("key", new byte[] {(byte) i})).toList();
    List<Boolean> won = racers.stream().map(CompletableFuture::join).toList();
    assertThat(won).containsOnlyOnce(true);
    assertThat(store.get("key").orElseThrow()).containsExactly(won.indexOf(true));
    async.upsertTensor("key", Tensor.of(new int[] {7})).join();
    assertThat(store.getTensor("key").orElseThrow().getLong(0)).isEqualTo(7);
    store.remove("key");
    assertThat(store.stats().usedBytes()).isZero();
  }

  @Test
  void removalWaitsForTheLease() throws Exception {
    store.put(List.of("read", "unread"), List.of(new byte[1], new byte[1]));
    long startNs = System.nanoTime();
    store.withLease(Duration.ofSeconds(1)).get("read");
    long removed = store.removeAll();
    Removal removal = async.remove("read").join();
    if (System.nanoTime() - startNs < 1e9) {
      assertThat(removed).isOne();
      assertThat(removal).isEqualTo(Removal.LEASED);
    }
    Fixtures.eventually("the lease has run out", () -> store.remove("read") != Removal.LEASED);
    assertThat(System.nanoTime() - startNs).isGreaterThan(990_000_000);
    assertThat(store.exists("read")).isFalse();
  }

  @Test
  void removeMatchingTakesWholeKeys() {
    List<String> all =
        Stream.of(keys("regex_target_", 5), keys("regex_safe_", 5), keys("my_regex_target_", 1))
            .flatMap(List::stream)
            .toList();
    store.put(all, Collections.nCopies(11, new byte[1]));
    assertThat(async.removeMatching("regex_target_.*").join()).isEqualTo(5);
    assertThat(store.exists(all.subList(0, 5))).containsOnly(false);
    assertThat(store.exists(all.subList(5, 11))).containsOnly(true);
  }

  @Test
  void removeMatchingAnswersOrRefusesAnyExpression() {
    store.put(List.of("ab".repeat(512), "a".repeat(60)), List.of(new byte[1], new byte[1]));
    assertThatThrownBy(() -> store.removeMatching("(?:ab)*|(.*a){30}c"))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContaining("nothing was removed");
    assertThat(store.removeMatching("(".repeat(20) + "a|b" + ")".repeat(20) + "*b")).isOne();
  }

  @Test
  void keysAreListedInOrderAcrossPages() {
    List<String> keys = keys("run/", 2500);
    store.put(keys, Collections.nCopies(keys.size(), new byte[3]));
    store.put(List.of("run", "run0", "a"), Collections.nCopies(3, new byte[0]));
    assertThat(store.keys("run/").toList()).isEqualTo(keys.stream().sorted().toList());
    assertThat(store.keys("run/2499")).containsExactly("run/2499");
    assertThat(store.keys("x")).isEmpty();
    assertThat(store.keys("").count()).isEqualTo(2503);
    assertThat(store.get(keys)).allMatch(value -> value.orElseThrow().length == 3);
  }

  @Test
  void manyWaitsEndWhenTheirKeysCome() {
    assertThat(store.await("never", Duration.ofMillis(20))).isFalse();
    List<String> keys = keys("awaited", 200);
    List<CompletableFuture<Boolean>> waits =
        keys.stream().map(key -> async.await(key, Duration.ofDays(1))).toList();
    keys.forEach(key -> async.put(key, new byte[1]).join());
    // A wait that nothing wakes looks again after a minute.
    assertThat(waits).allMatch(wait -> wait.orTimeout(50, TimeUnit.SECONDS).join());
    assertThat(store.await("awaited0", Duration.ZERO)).isTrue();
  }

  @Test
  void closingEndsAWait() {
    TensorStore client =
        TensorStore.connect(StoreOptions.builder().addresses(store.addresses()).build());
    CompletableFuture<Boolean> wait = client.async().await("never", Duration.ofDays(1));
    assertThat(client.await("never", Duration.ofMillis(50))).isFalse();
    client.close();
    assertThatThrownBy(wait::join).hasMessageContaining("closed");
  }

  @Test
  void aHeldVersionOutlastsItsSuccessors() {
    Map<String, Tensor> first =
        Map.of("w", random(DType.FLOAT32, 300, 200), "none", random(DType.INT8, 0));
    CompletableFuture<Optional<PublishedVersion>> awaited =
        async.awaitVersion("model", 0, Duration.ofSeconds(50));
    long number = async.publish("model", first).join();
    PublishedVersion held = awaited.join().orElseThrow();
    store.publish("model", Map.of("w", random(DType.FLOAT32, 300, 200)));
    store.publish("model", Map.of("w", random(DType.INT64, 7)));
    store.removeAll();
    assertThat(held.number()).isEqualTo(number);
    assertThat(held.names()).containsExactlyInAnyOrder("w", "none");
    held.getAll().forEach((name, tensor) -> assertSame(tensor, first.get(name)));

    float[] flat = new float[60_000];
    assertThatThrownBy(
            () -> held.getInto(Map.of("w", Tensor.of(flat), "none", Tensor.of(new int[0]))))
        .hasMessageContaining("\"none\" is INT8[0]");
    assertThatThrownBy(() -> held.getInto(Map.of("w", random(DType.FLOAT32, 200, 300))))
        .hasMessageContaining("FLOAT32[300, 200]");
    assertThatThrownBy(() -> held.get("v")).hasMessageContaining("no tensor \"v\"");
    assertThat(flat).containsOnly(0);
    held.getInto(Map.of("w", Tensor.of(flat)));
    assertThat(MemorySegment.ofArray(flat).mismatch(first.get("w").segment())).isEqualTo(-1);

    held.close();
    assertThat(store.stats().usedBytes()).isLessThan(1000);
    assertThatThrownBy(() -> held.get("w")).hasMessageContaining("closed");
    assertThat(store.versions()).containsExactly(Map.entry("model", number + 2));
    assertThat(store.awaitVersion("model", number + 2, Duration.ofMillis(20))).isEmpty();
    assertThat(store.unpublish("model")).isTrue();
    assertThat(store.awaitVersion("model", 0, Duration.ZERO)).isEmpty();
    assertThat(store.stats().usedBytes()).isZero();
  }

  @Test
  void anExportBringsEverythingBackInAnotherStore(@TempDir Path folder) throws IOException {
    Tensor tensor = random(DType.BFLOAT16, 3, 5);
    List<Map<String, Object>> rows = List.of(Map.of("a", 1), Map.of("b", "x"));
    store.putTensor("m/w", tensor);
    store.withPinning().put("__metadata__", new byte[] {1, 2, 3});
    store.putRows("rows", rows);
    long number = store.publish("m", Map.of("w", random(DType.INT64, 2)));
    number = store.publish("m", Map.of("w", Tensor.of(new long[] {number})));
    Path file = folder.resolve("all.safetensors");
    List<Long> progress = new ArrayList<>();
    assertThat(
            store
                .files()
                .withProgress((done, total) -> progress.add(total - done))
                .exportKeys("", file))
        .isEqualTo(4);
    assertThat(progress)
        .isSortedAccordingTo(Comparator.reverseOrder())
        .endsWith(0L)
        .hasSizeGreaterThan(4);

    try (TensorStore restarted =
        TensorStore.embedded(StoreOptions.builder().memory(4096).lease(Duration.ZERO).build())) {
      assertThat(restarted.files().importKeys(file, "")).isEqualTo(4);
      assertThat(restarted.keys("")).containsExactly("__metadata__", "m/w", "rows");
      assertSame(restarted.getTensor("m/w").orElseThrow(), tensor);
      assertThat(restarted.getRows("rows")).contains(rows);
      try (PublishedVersion version = restarted.awaitVersion("m", 0, Duration.ZERO).orElseThrow()) {
        assertThat(version.number()).isEqualTo(number).isEqualTo(version.get("w").getLong(0) + 1);
      }
      keys("filler", 100).forEach(key -> restarted.put(key, new byte[1]));
      assertThat(restarted.get("__metadata__").orElseThrow())
          .as("it is still pinned")
          .containsExactly(1, 2, 3);
    }
  }

  @Test
  void tensorsKeepTheirDtypeAndShape() {
    List<Tensor> tensors =
        new ArrayList<>(Stream.of(DType.values()).map(dtype -> random(dtype, 4)).toList());
    tensors.addAll(
        List.of(
            random(DType.FLOAT32, 1000),
            random(DType.FLOAT32, 2, 2),
            random(DType.INT64, 2, 2, 2),
            random(DType.FLOAT32, 1024, 1024)));
    tensors.addAll(
        List.of(
            random(DType.FLOAT32, 0),
            random(DType.FLOAT16, 0, 4096),
            random(DType.BFLOAT16, 2, 0, 3),
            random(DType.INT64, 1, 0)));
    tensors.add(random(DType.INT8, 1, 2, 1, 2, 1, 2, 1, 2));
    List<String> keys = keys("tensor", tensors.size());
    for (int i = 0; i < keys.size(); i++) {
      assertThat(async.putTensor(keys.get(i), tensors.get(i)).join()).isTrue();
      assertSame(async.getTensor(keys.get(i)).join().orElseThrow(), tensors.get(i));
    }
    List<Optional<Tensor>> batch = store.getTensor(keys);
    IntStream.range(0, keys.size())
        .forEach(i -> assertSame(batch.get(i).orElseThrow(), tensors.get(i)));
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1024})
  void aTensorGoesIntoABufferAndOutAgain(int rows) {
    Tensor tensor = random(DType.FLOAT32, 2, rows, 512);
    store.putTensor("into", tensor);
    long size = store.size("into").orElseThrow();
    assertThat(size).isEqualTo(64 + 4 * tensor.count());
    try (MemoryPool pool = MemoryPool.builder(8 << 20).build();
        RegisteredBuffer buffer =
            store.register(
                pool.allocate(TensorLayout.of(DType.INT8, 5 << 20), 1)
                    .orElseThrow()
                    .getFirst()
                    .segment())) {
      Tensor view = async.getTensorInto("into", buffer).join().orElseThrow();
      assertSame(view, tensor);
      assertThat(view.segment().address()).isEqualTo(buffer.segment().address() + 64);
      assertThat(async.putTensorFrom("from", buffer.slice(0, size)).join()).isTrue();
      assertSame(store.getTensor("from").orElseThrow(), tensor);
      assertThat(async.putFrom("raw", buffer.slice(0, 64)).join()).isTrue();
      assertThat(async.getInto("raw", buffer.slice(size, 100)).join()).hasValue(64);
      assertThat(buffer.segment().asSlice(size, 64).mismatch(buffer.segment().asSlice(0, 64)))
          .isEqualTo(-1);
      assertThat(store.getInto("none", buffer)).isEmpty();
    }
  }

  @Test
  void aBatchGoesIntoPartsOfOneBuffer() {
    List<String> keys = keys("part", 4);
    List<Tensor> tensors = keys.stream().map(_ -> random(DType.FLOAT32, 1448, 1448)).toList();
    assertThat(async.putTensor(keys, tensors).join()).containsOnly(true);
    try (RegisteredBuffer buffer = store.register(Arena.ofAuto().allocate(36 << 20))) {
      List<Optional<Tensor>> views = async.getTensorInto(keys, slices(buffer, 4)).join();
      IntStream.range(0, 4).forEach(i -> assertSame(views.get(i).orElseThrow(), tensors.get(i)));
    }
  }

  /** Returns the indices from one to another along a dimension, element by element. */
  private static Tensor narrow(Tensor whole, int dimension, long from, long to) {
    long[] shape = whole.shape();
    long inner = LongStream.of(shape).skip(dimension + 1).reduce(1, (a, b) -> a * b);
    long extent = shape[dimension];
    int[] elements =
        LongStream.range(0, whole.count())
            .filter(i -> i / inner % extent >= from && i / inner % extent < to)
            .mapToInt(i -> whole.segment().getAtIndex(ValueLayout.JAVA_INT_UNALIGNED, i))
            .toArray();
    shape[dimension] = to - from;
    return Tensor.wrap(MemorySegment.ofArray(elements), whole.dtype(), shape);
  }

  /** The extents are those that torch.chunk gives, and then zeros. */
  @ParameterizedTest
  @CsvSource({
    "512 2048, 1, 512 512 512 512",
    "1024 256, 0, 256 256 256 256",
    "3 4, 1, 2 2",
    "2 0 3, 0, 1 1",
    "2 0 3, 1, 0 0",
    "3 11 2, -2, 3 3 3 2",
    "2 6, 1, 2 2 2 0",
    "7, 0, 7"
  })
  void shardsAreSplitAsTorchDoes(String shape, int dimension, String extents) {
    long[] dimensions = Stream.of(shape.split(" ")).mapToLong(Long::parseLong).toArray();
    List<Long> lengths = Stream.of(extents.split(" ")).map(Long::valueOf).toList();
    List<String> keys = keys("weights", 4);
    List<Tensor> tensors = keys.stream().map(_ -> random(DType.FLOAT32, dimensions)).toList();
    assertThat(
            async.putShards(keys.getFirst(), tensors.getFirst(), lengths.size(), dimension).join())
        .isTrue();
    assertThat(async.putShards(keys, tensors, lengths.size(), dimension).join())
        .containsExactly(false, true, true, true);
    assertThat(store.exists(keys("weights0_tp_", lengths.size()))).containsOnly(true);
    long from = 0;
    for (int rank = 0; rank < lengths.size(); from += lengths.get(rank++)) {
      try (RegisteredBuffer buffer = store.register(Arena.ofAuto().allocate(10 << 20))) {
        List<RegisteredBuffer> parts = slices(buffer, 5);
        var one = async.getShard(keys.getFirst(), rank);
        var oneInto = async.getShardInto(keys.getFirst(), rank, parts.getLast());
        var all = async.getShard(keys, rank);
        var allInto = async.getShardInto(keys, rank, parts.subList(0, 4));
        for (int i = 0; i < 4; i++) {
          Tensor expected =
              narrow(
                  tensors.get(i),
                  Math.floorMod(dimension, dimensions.length),
                  from,
                  from + lengths.get(rank));
          assertSame(all.join().get(i).orElseThrow(), expected);
          assertSame(allInto.join().get(i).orElseThrow(), expected);
        }
        assertSame(one.join().orElseThrow(), all.join().getFirst().orElseThrow());
        assertSame(oneInto.join().orElseThrow(), all.join().getFirst().orElseThrow());
      }
    }
  }

  @Test
  void theShardsUnderAKeyAreOfOneTensor() {
    store.putShards("w", Tensor.of(new int[] {1, 2, 3}), 3, 0);
    store.remove("w_tp_0");
    assertThat(store.putShards("w", Tensor.of(new int[] {4, 5, 6}), 3, 0)).isFalse();
    assertThat(store.getShard("w", 0)).isEmpty();
    async.upsertShards("w", Tensor.of(new int[] {7, 8}), 2, 0).join();
    assertThat(store.getShard("w", 1).orElseThrow().getLong(0)).isEqualTo(8);
    assertThat(store.exists(keys("w_tp_", 3))).containsExactly(true, true, false);
  }

  @Test
  void rowsComeBackWholeOrInPart() {
    Map<String, Object> withNull = new HashMap<>(Map.of("tokens", List.of(7)));
    withNull.put("reward", null);
    List<Map<String, Object>> rows =
        Arrays.asList(
            Map.of("tokens", List.of(1, 2), "reward", 0.5, "meta", Map.of("env", "a", "id", 1L)),
            withNull,
            null,
            Map.of("tokens", List.of()));
    assertThat(async.putRows("rollout", rows).join()).isTrue();
    assertThat(async.getRows("rollout").join()).contains(rows);
    assertThat(
            store.getRows("rollout", List.of("reward", "meta.id"), List.of(3, 1, 0)).orElseThrow())
        .containsExactly(
            Map.of(),
            Collections.singletonMap("reward", null),
            Map.of("reward", 0.5, "meta", Map.of("id", 1L)));
    assertThatThrownBy(
            () ->
                store.upsertRows(
                    "rollout", List.of(Map.of("steps", List.of(Map.of("at", Duration.ZERO))))))
        .hasMessageContainingAll("the field steps[0].at", "java.time.Duration");
    assertThat(store.getRows("rollout")).contains(rows);
  }

  @Test
  void badCallsAreNamedAndChangeNothing() {
    store.put("bytes", new byte[100]);
    RegisteredBuffer small = store.register(MemorySegment.ofArray(new byte[99]));
    Tensor tensor = random(DType.INT8, 2, 2);
    Map<String, Runnable> calls =
        Map.ofEntries(
            Map.entry("null, empty", () -> store.put("", new byte[1])),
            Map.entry("The limit is 1024", () -> store.get("é".repeat(513))),
            Map.entry(
                "2 keys but 1 values", () -> store.put(List.of("a", "b"), List.of(new byte[1]))),
            Map.entry(
                "\"a\" twice",
                () -> store.upsert(List.of("a", "a"), List.of(new byte[1], new byte[1]))),
            Map.entry("holds bytes", () -> store.getTensor("bytes")),
            Map.entry("the buffer has only 99", () -> store.getInto("bytes", small)),
            Map.entry("whole stored tensor", () -> store.putTensorFrom("a", small)),
            Map.entry("no dimension 2", () -> store.putShards("a", tensor, 2, 2)),
            Map.entry("size is 0", () -> store.putShards("a", tensor, 0, 0)),
            Map.entry("confined", () -> store.register(Arena.ofConfined().allocate(1))),
            Map.entry("read-only", () -> store.register(small.segment().asReadOnly())));
    calls.forEach(
        (message, call) ->
            assertThatThrownBy(call::run)
                .isInstanceOf(IllegalArgumentException.class)
                .hasMessageContaining(message));
    assertThatThrownBy(() -> store.withReplicas(8).upsert("bytes", new byte[1]))
        .isInstanceOf(StoreFullException.class)
        .hasMessageContaining("8 copies need as many nodes");
    small.close();
    assertThatThrownBy(() -> store.putFrom("a", small.slice(0, 1)))
        .hasMessageContaining("no longer registered");
    assertThat(store.stats().keys()).isOne();
    assertThat(store.size("bytes")).hasValue(100);
  }

  @Test
  void anInterruptedCallerKeepsItsFlag() {
    Thread.currentThread().interrupt();
    store.put("key", new byte[3 << 20]);
    int length = store.get("key").orElseThrow().length;
    assertThat(Thread.interrupted()).isTrue();
    assertThat(length).isEqualTo(3 << 20);
  }
}
