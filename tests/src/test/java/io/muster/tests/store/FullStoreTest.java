package io.muster.tests.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.Tensor;
import io.muster.formats.Payload;
import io.muster.store.PublishedVersion;
import io.muster.store.RegisteredBuffer;
import io.muster.store.StoreFullException;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import io.muster.store.client.CallExecutor;
import io.muster.store.client.NewValue;
import io.muster.store.client.NoRoomException;
import io.muster.store.client.StoreClient;
import io.muster.store.client.WriteOptions;
import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.index.IndexCommand;
import io.muster.store.index.IndexRequest;
import io.muster.store.net.ConnectionPool;
import io.muster.tests.Fixtures;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.Secret;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** One node with room for eight values. */
class FullStoreTest {
  private static final int VALUE_BYTES = (1 << 20) - 64;
  private static TensorStore store;

  @BeforeAll
  static void start() {
    store =
        TensorStore.embedded(StoreOptions.builder().memory(8 << 20).lease(Duration.ZERO).build());
  }

  @AfterAll
  static void stop() {
    store.close();
  }

  @BeforeEach
  void fill() throws Exception {
    Fixtures.eventually(
        "the last test's leases are over",
        () -> store.removeAll() == 0 && store.stats().usedBytes() == 0);
    "abcdefgh".chars().forEach(key -> put(store, (char) key));
  }

  private static void put(TensorStore to, char key) {
    assertThat(to.put("" + key, StoreBehaviour.randomBytes(VALUE_BYTES, key))).isTrue();
  }

  private static String present() {
    return "abcdefghxyz"
        .chars()
        .mapToObj(Character::toString)
        .filter(key -> store.size(key).isPresent())
        .collect(Collectors.joining());
  }

  @Test
  void theLeastRecentlyUsedGoesUnlessPinnedOrLeased() {
    TensorStore view = store.withLease(Duration.ofSeconds(3));
    store.pin("a");
    store.get("c");
    store.get("b");
    put(store, 'x');
    assertThat(present()).isEqualTo("abcefghx");
    view.get("e");
    "fghcbx".chars().forEach(key -> store.get(Character.toString(key)));
    put(store.withPinning(), 'y');
    assertThat(present()).isEqualTo("abceghxy");
    store.unpin("a");
    put(store, 'z');
    assertThat(present()).isEqualTo("bceghxyz");
  }

  @Test
  void aPutThatCannotFitEvictsNothing() {
    store.pin("c");
    store.pin("f");
    assertThatThrownBy(() -> store.upsert("a", new byte[3 * VALUE_BYTES]))
        .isInstanceOf(StoreFullException.class)
        .hasMessageContaining("pinned and leased");
    assertThatThrownBy(() -> store.put("x", new byte[8 << 20]))
        .isInstanceOf(StoreFullException.class)
        .hasMessageContaining("must fit in one node");
    assertThat(present()).isEqualTo("abcdefgh");
    store.get("b");
    store.put("x", new byte[2 * VALUE_BYTES]);
    assertThat(present()).as("only neighbours make room, so a is spared").isEqualTo("abcfghx");
  }

  @Test
  void existsCountsAsAUse() {
    long evicted = store.stats().evictedValues();
    assertThat(store.exists("a")).isTrue();
    put(store, 'x');
    assertThat(present()).isEqualTo("acdefghx");
    assertThat(store.stats().evictedValues()).isEqualTo(evicted + 1);
  }

  @Test
  void writersWaitForEachOthersRoom() {
    List<CompletableFuture<Object>> writers =
        IntStream.range(0, 4)
            .mapToObj(
                seed ->
                    Fixtures.onThread(
                        () -> {
                          Random random = new Random(seed);
                          for (int i = 0; i < 60; i++) {
                            assertThat(store.put(seed + "/" + i, new byte[random.nextInt(5 << 20)]))
                                .isTrue();
                          }
                          return null;
                        }))
            .toList();
    writers.forEach(CompletableFuture::join);
  }

  @Test
  void aBatchThatIsLargerThanTheStoreEvictsItsOwnStart() {
    List<String> keys = IntStream.range(0, 3000).mapToObj(i -> "small" + i).toList();
    assertThat(store.put(keys, Collections.nCopies(keys.size(), new byte[8000])))
        .hasSize(3000)
        .containsOnly(true);
    assertThat(store.stats().keys()).isBetween(500L, 1100L);
  }

  private static Map<String, Tensor> weights(int value) {
    Map<String, Tensor> weights = new HashMap<>();
    for (int i = 0; i < 20; i++) {
      weights.put("layer" + i, Tensor.of(IntStream.range(0, 15_000).map(_ -> value).toArray()));
    }
    return weights;
  }

  @Test
  void readersNeverSeeAMixOfVersionsWhileTrafficFillsTheStore() {
    long first = store.publish("model", weights(0));
    int last = 60;
    List<CompletableFuture<Object>> readers =
        Stream.generate(
                () ->
                    Fixtures.onThread(
                        () -> {
                          Map<String, Tensor> own = weights(-1);
                          for (long seen = 0; seen < first + last; ) {
                            try (PublishedVersion version =
                                store
                                    .awaitVersion("model", seen, Duration.ofMinutes(1))
                                    .orElseThrow()) {
                              version.getInto(own);
                              seen = version.number();
                            }
                            MemorySegment expected =
                                weights((int) (seen - first)).get("layer0").segment();
                            assertThat(own.values())
                                .allMatch(tensor -> tensor.segment().mismatch(expected) == -1);
                          }
                          return null;
                        }))
            .limit(2)
            .toList();
    for (int number = 1; number <= last; number++) {
      CompletableFuture<?> traffic = store.async().put("traffic" + number, new byte[500_000]);
      assertThat(store.publish("model", weights(number))).isEqualTo(first + number);
      traffic.join();
    }
    readers.forEach(CompletableFuture::join);
    assertThat(store.unpublish("model")).isTrue();
  }

  @Test
  void aPublisherWaitsForTheReaderOfAnOldVersion() {
    Map<String, Tensor> third = Map.of("w", Tensor.of(new byte[3 * VALUE_BYTES]));
    store.removeAll();
    long first = store.publish("large", third);
    CompletableFuture<Long> next;
    try (PublishedVersion held = store.awaitVersion("large", 0, Duration.ZERO).orElseThrow();
        TensorStore impatient =
            TensorStore.connect(
                StoreOptions.builder()
                    .addresses(store.addresses())
                    .timeout(Duration.ofSeconds(1))
                    .build())) {
      store.publish("large", third);
      next = store.async().publish("large", third);
      assertThatThrownBy(() -> impatient.publish("large", third))
          .isInstanceOf(StoreFullException.class)
          .hasMessageContaining("hold old versions");
      assertThat(held.get("w").count()).isEqualTo(3L * VALUE_BYTES);
    }
    assertThat(next.join()).isEqualTo(first + 2);
    store.unpublish("large");
  }

  /** The parts of a client, for steps that a program cannot take one by one. */
  private static final class ClientParts implements AutoCloseable {
    final EventLoop loop = new EventLoop(Secret.from(Secret.Realm.STORE, System.getenv()));
    final StoreClient client;

    ClientParts(boolean mapped) {
      client =
          StoreClient.start(
              loop,
              List.of(store.addresses()),
              Duration.ofSeconds(30),
              _ -> mapped,
              new CallExecutor());
      client.nodes().refresh();
    }

    @Override
    public void close() {
      client.close();
      loop.close();
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aReaderThatOutlivesItsLeaseGetsNoRecycledBytes(boolean mapped) {
    try (ClientParts parts = new ClientParts(mapped)) {
      Index index = parts.client.index();
      List<Optional<Boolean>> value =
          parts
              .client
              .reader()
              .read(
                  index.lookUp(List.of("a"), 0),
                  old -> index.lookUp(old.key(), 0),
                  (_, _, bytes) -> {
                    bytes.read(0, MemorySegment.ofArray(new byte[10]));
                    store.remove("a");
                    put(store, 'x');
                    bytes.read(10, MemorySegment.ofArray(new byte[10]));
                    return true;
                  });
      assertThat(value).containsExactly(Optional.empty());
    }
  }

  /**
   * The writer's session ends in the middle of its copy, as when it is paused and its connections
   * are reset.
   */
  @Test
  void aBlockThatAWriterCanStillWriteIsNotReused() {
    store.removeAll();
    byte[] other = StoreBehaviour.randomBytes(5 << 20, 1);
    AtomicInteger copies = new AtomicInteger();
    try (ClientParts parts = new ClientParts(true)) {
      Payload interrupted =
          new Payload(
              2 << 20,
              (_, target) -> {
                if (copies.getAndIncrement() == 0) {
                  endSessionOf(parts.client.index(), parts.loop);
                  assertThat(store.stats().usedBytes()).isGreaterThan(2 << 20);
                  store.withPinning().put("other", other);
                }
                target.fill((byte) 7);
              });
      parts
          .client
          .writer()
          .put(
              List.of(new WriteOptions(1, false).valueOf("slow", Entry.Kind.BYTES, interrupted)),
              true);
    }
    assertThat(copies).as("the put is made again in a new session").hasValue(2);
    assertThat(Arrays.mismatch(store.get("other").orElseThrow(), other)).isEqualTo(-1);
    assertThat(store.get("slow").orElseThrow()).hasSize(2 << 20).startsWith(7).endsWith(7);
  }

  /**
   * The node takes back the blocks that fitted at first, before the writer has learnt of its
   * session's end.
   */
  @Test
  void aWriterWhoseSessionHasEndedStartsAnother() {
    store.remove(List.of("a", "b"));
    try (ClientParts parts = new ClientParts(true)) {
      endSessionOf(parts.client.index(), parts.loop);
      WriteOptions options = new WriteOptions(1, false);
      List<NewValue> values =
          Stream.of("x", "y", "z")
              .map(key -> options.valueOf(key, Entry.Kind.BYTES, Payload.of(new byte[VALUE_BYTES])))
              .toList();
      assertThat(parts.client.writer().putAll(values, true)).containsOnly(true);
    }
    assertThat(present()).isEqualTo("defghxyz");
  }

  private static void endSessionOf(Index index, EventLoop loop) {
    try (Index.Call call = index.begin();
        ConnectionPool pool = new ConnectionPool(loop, ConnectionPool.resolve(store.addresses()))) {
      Encoder request =
          Encoder.of(IndexRequest.COMMAND)
              .putLong(0)
              .putLong(0)
              .putLong(0)
              .putBytes(IndexCommand.endSession(call.ticket().session()));
      pool.call(Duration.ofSeconds(30), connection -> connection.request(request));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Readers with no lease race writers that keep reusing the same blocks. */
  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void noReaderSeesAMixOfValues(boolean mapped) {
    try (TensorStore client =
        TensorStore.connect(
            StoreOptions.builder()
                .addresses(store.addresses())
                .directMapping(mapped)
                .lease(Duration.ZERO)
                .build())) {
      store.removeAll();
      CompletableFuture<?> writer =
          Fixtures.onThread(
              () -> {
                byte[] value = new byte[3 * VALUE_BYTES];
                for (int i = 0; i < 300; i++) {
                  Arrays.fill(value, (byte) i);
                  store.upsert("hot", value);
                }
                return null;
              });
      RegisteredBuffer buffer = client.register(Arena.ofAuto().allocate(3L * VALUE_BYTES));
      MemorySegment bytes = buffer.segment();
      int reads = 0;
      while (!writer.isDone() || (reads == 0 && !writer.isCompletedExceptionally())) {
        if (client.getInto("hot", buffer).isPresent()) {
          assertThat(bytes.asSlice(1).mismatch(bytes.asSlice(0, bytes.byteSize() - 1)))
              .isEqualTo(-1);
          reads++;
        }
      }
      writer.join();
    }
  }

  @Test
  void restoringACopyEvictsNothing() {
    StoreOptions options =
        StoreOptions.builder().addresses(store.addresses()).memory(8 << 20).build();
    try (TensorStore contributor = TensorStore.connect(options);
        ClientParts parts = new ClientParts(true)) {
      IntStream.range(0, 8).forEach(i -> contributor.put("own" + i, new byte[VALUE_BYTES]));
      Entry held = parts.client.index().lookUp("a", Index.NO_USE);
      NewValue wanting = new NewValue(held, Payload.of(new byte[VALUE_BYTES]), 2);
      assertThatThrownBy(() -> parts.client.writer().addCopies(List.of(wanting), false))
          .isInstanceOf(NoRoomException.class);
      assertThat(store.stats().keys()).isEqualTo(16);
      store.removeAll();
    }
  }

  @Test
  void aContributorThatClosesHandsItsPinnedValuesOverFirst() {
    long lost = store.stats().lostValues();
    List<String> keys = IntStream.range(0, 40).mapToObj(i -> "pinned" + i).toList();
    try (TensorStore contributor =
        TensorStore.connect(
            StoreOptions.builder().addresses(store.addresses()).memory(8 << 20).build())) {
      keys.forEach(
          key ->
              contributor
                  .withPinning()
                  .put(key, StoreBehaviour.randomBytes(100_000, key.hashCode())));
      assertThat(present()).as("all went to the contributor").isEqualTo("abcdefgh");
    }
    assertThat(keys)
        .allMatch(
            key ->
                Arrays.equals(
                    store.get(key).orElseThrow(),
                    StoreBehaviour.randomBytes(100_000, key.hashCode())));
    assertThat(store.stats().lostValues()).isEqualTo(lost);
  }

  private static Set<Thread> threads() {
    return Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().contains("muster-"))
        .collect(Collectors.toSet());
  }

  @Test
  void aClientMayContributeMemoryAndLeavesNothingBehind() throws Exception {
    Set<Thread> before = threads();
    contributeAndClose();
    // The node ends the thread of each connection when it sees that closed.
    Fixtures.eventually("its threads have ended", () -> before.containsAll(threads()));
  }

  private static void contributeAndClose() throws Exception {
    store.removeAll();
    long pid = ProcessHandle.current().pid();
    List<Path> folders = Fixtures.sharedMemoryOf(pid);
    TensorStore contributor =
        TensorStore.connect(
            StoreOptions.builder().addresses(store.addresses()).memory(16 << 20).build());
    store.put("x", new byte[9 << 20]);
    long lost = store.stats().lostValues();
    assertThat(store.stats().nodes()).isEqualTo(2);
    CompletableFuture<Boolean> last = contributor.async().put("y", new byte[1]);
    contributor.close();
    contributor.close();
    assertThat(last.join()).isTrue();
    assertThatThrownBy(() -> contributor.get("a")).hasMessageContaining("closed");
    assertThat(Fixtures.sharedMemoryOf(pid)).isEqualTo(folders);
    assertThat(store.exists(List.of("x", "y")))
        .as("x fits nowhere else")
        .containsExactly(false, true);
    assertThat(store.stats().lostValues()).isEqualTo(lost + 1);
    assertThat(store.put("x", new byte[1])).isTrue();
  }
}
