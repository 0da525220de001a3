package io.muster.tests.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.store.RegisteredBuffer;
import io.muster.store.StoreFullException;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import io.muster.store.client.NoRoomException;
import io.muster.store.client.NodeLinks;
import io.muster.store.client.ValueReader;
import io.muster.store.client.ValueWriter;
import io.muster.store.data.NodeLink;
import io.muster.store.data.Payload;
import io.muster.store.index.Entry;
import io.muster.store.index.HazelcastSession;
import io.muster.store.index.Index;
import io.muster.tests.Fixtures;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Secret;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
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
        .filter(store::exists)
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

  /** The parts of a client, for steps that a program cannot take one by one. */
  private static final class ClientParts implements AutoCloseable {
    final HazelcastSession hazelcast = HazelcastSession.client(List.of(store.addresses()));
    final Index index = new Index(hazelcast, Duration.ofSeconds(30));
    final EventLoop loop = new EventLoop(Secret.from(Secret.Realm.STORE, System.getenv()));
    final NodeLinks nodes;

    ClientParts(boolean mapped) {
      nodes =
          new NodeLinks(index, info -> new NodeLink(info, loop, Duration.ofSeconds(30), mapped));
      nodes.refresh();
    }

    @Override
    public void close() {
      nodes.close();
      loop.close();
      hazelcast.close();
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aReaderThatOutlivesItsLeaseGetsNoRecycledBytes(boolean mapped) {
    try (ClientParts parts = new ClientParts(mapped)) {
      Optional<Boolean> value =
          new ValueReader(parts.index, parts.nodes, Duration.ofSeconds(30))
              .read(
                  "a",
                  Duration.ZERO,
                  (_, bytes) -> {
                    bytes.read(0, MemorySegment.ofArray(new byte[10]));
                    store.remove("a");
                    put(store, 'x');
                    bytes.read(10, MemorySegment.ofArray(new byte[10]));
                    return true;
                  });
      assertThat(value).isEmpty();
    }
  }

  @Test
  void aSlowWritersBlockIsLeftAloneAndADeadOnesIsReclaimed() throws Exception {
    try (ClientParts parts = new ClientParts(true)) {
      NodeLink.Reservation slow =
          parts
              .nodes
              .all()
              .getFirst()
              .write("y", Payload.of(MemorySegment.ofArray(new byte[VALUE_BYTES])), 0, true);
      assertThat(slow).isNotNull();
      assertThat(store.get("y")).isEmpty();
      assertThatThrownBy(() -> store.put("z", new byte[8 * VALUE_BYTES]))
          .isInstanceOf(StoreFullException.class);
    }
    Fixtures.eventually("the block is free", () -> store.stats().usedBytes() == 7 << 20);
    assertThat(present()).isEqualTo("bcdefgh");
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
  void aSecondReadGetsAWholeLeaseToo() {
    Entry entry = new Entry(1, Entry.Kind.BYTES, 0, 1, false, 0, 0, List.of());
    for (int read = 0; read < 1000; read++) {
      long nowUs = Entry.nowUs();
      entry = entry.leased(5_000_000);
      assertThat(entry.leaseEndUs()).isBetween(nowUs + 5_000_000, Entry.nowUs() + 5_500_000);
    }
  }

  @Test
  void restoringACopyEvictsNothing() {
    StoreOptions options =
        StoreOptions.builder().addresses(store.addresses()).memory(8 << 20).build();
    try (TensorStore contributor = TensorStore.connect(options);
        ClientParts parts = new ClientParts(true)) {
      IntStream.range(0, 8).forEach(i -> contributor.put("own" + i, new byte[VALUE_BYTES]));
      Entry held = parts.index.get("a");
      Entry wanting = new Entry(held.id(), held.kind(), held.size(), 2, false, 0, 0, held.copies());
      ValueWriter writer = new ValueWriter(parts.index, parts.nodes, Duration.ZERO);
      assertThatThrownBy(
              () ->
                  writer.restore(
                      "a", wanting, Payload.of(MemorySegment.ofArray(new byte[VALUE_BYTES]))))
          .isInstanceOf(NoRoomException.class);
      assertThat(store.stats().keys()).isEqualTo(16);
    }
  }

  private static Set<Thread> threads() {
    return Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().contains("muster-"))
        .collect(Collectors.toSet());
  }

  @Test
  void aClientMayContributeMemoryAndLeavesNothingBehind() throws Exception {
    contributeAndClose(); // The node starts some threads of its own when a client first leaves.
    Set<Thread> before = threads();
    contributeAndClose();
    // The node's own Hazelcast starts and ends threads as it likes.
    Fixtures.eventually(
        "its threads have ended",
        () ->
            threads().stream()
                .allMatch(thread -> before.contains(thread) || thread.getName().startsWith("hz.")));
  }

  private static void contributeAndClose() throws Exception {
    store.removeAll();
    long pid = ProcessHandle.current().pid();
    List<Path> folders = Fixtures.sharedMemoryOf(pid);
    TensorStore contributor =
        TensorStore.connect(
            StoreOptions.builder().addresses(store.addresses()).memory(16 << 20).build());
    store.put("x", new byte[9 << 20]);
    assertThat(store.stats().nodes()).isEqualTo(2);
    CompletableFuture<Boolean> last = contributor.async().put("y", new byte[1]);
    contributor.close();
    contributor.close();
    assertThat(last.join()).isTrue();
    assertThatThrownBy(() -> contributor.get("a")).hasMessageContaining("closed");
    assertThat(Fixtures.sharedMemoryOf(pid)).isEqualTo(folders);
    Fixtures.eventually("its values are gone", () -> !store.exists("x"));
    assertThat(store.put("x", new byte[1])).isTrue();
  }
}
