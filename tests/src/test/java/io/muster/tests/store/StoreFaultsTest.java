package io.muster.tests.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.Tensor;
import io.muster.core.internal.Threads;
import io.muster.store.PublishedVersion;
import io.muster.store.Removal;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import io.muster.testing.LocalRanks;
import io.muster.tests.Fixtures;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Nodes are killed while clients put and get. */
class StoreFaultsTest {
  @TempDir Path folder;

  /** Puts values that follow from their keys, and reads earlier ones, until it is closed. */
  private static final class Load implements AutoCloseable {
    final List<String> acknowledged = Collections.synchronizedList(new ArrayList<>());
    private final CompletableFuture<?> thread;
    private volatile boolean stopped;

    Load(TensorStore store, String name, boolean mayLose) {
      thread =
          Fixtures.onThread(
              () -> {
                Random random = new Random(1);
                for (int i = 0; !stopped; i++) {
                  // New keys at first, then only now and then, so that nothing need be evicted.
                  if (i < 100 || i % 10 == 0) {
                    assertThat(store.put(name + i, valueOf(name + i))).isTrue();
                    acknowledged.add(name + i);
                  }
                  assertThat(
                          isRight(store, acknowledged.get(random.nextInt(acknowledged.size())))
                              || mayLose)
                      .isTrue();
                  Threads.pause(Duration.ofMillis(2));
                }
                return null;
              });
    }

    void awaitMore(int count) throws Exception {
      int goal = acknowledged.size() + count;
      Fixtures.eventually("more puts", () -> thread.isDone() || acknowledged.size() >= goal);
      thread.getNow(null);
    }

    @Override
    public void close() {
      stopped = true;
      thread.join();
    }
  }

  private static byte[] valueOf(String key) {
    return StoreBehaviour.randomBytes(Math.floorMod(key.hashCode() * 7919, 40_000), key.hashCode());
  }

  /** Returns whether the key has a value, and fails if that is wrong. */
  private static boolean isRight(TensorStore store, String key) {
    Optional<byte[]> value = store.get(key);
    value.ifPresent(
        bytes -> assertThat(Arrays.mismatch(bytes, valueOf(key))).as(key).isEqualTo(-1));
    return value.isPresent();
  }

  private static void awaitTwoCopies(TensorStore store, int nodes, Load load) throws Exception {
    Fixtures.eventually(nodes + " nodes", () -> store.stats().nodes() == nodes);
    load.awaitMore(10);
    for (String key : List.copyOf(load.acknowledged)) {
      Fixtures.eventually("two copies of " + key, () -> store.copies(key) == 2);
    }
  }

  /** The victim is the oldest node, which would have repaired the replicas. */
  @Test
  void twoReplicasLoseNothingAndOneLosesOnlyWholeValues() throws Exception {
    survive(List.of(0));
  }

  @Test
  @Tag("slow")
  void theSameHoldsAsEveryNodeDiesInTurn() throws Exception {
    survive(List.of(1, 0, 2, 1, 0, 2));
  }

  private void survive(List<Integer> victims) throws Exception {
    try (StoreNodes nodes = new StoreNodes(folder, 3, "256mb");
        TensorStore mapped = TensorStore.connect(nodes.options().replicas(2).build());
        TensorStore remote =
            TensorStore.connect(nodes.options().replicas(2).directMapping(false).build());
        Load near = new Load(mapped, "near", false);
        Load far = new Load(remote, "far", false);
        Load single = new Load(remote.withReplicas(1), "single", true)) {
      single.awaitMore(100);
      for (int round = 0; round < victims.size(); round++) {
        int victim = victims.get(round);
        long startNs = System.nanoTime();
        long before = nodes.droppedNodes();
        nodes.kill(victim);
        Fixtures.eventually("the node is dropped", () -> nodes.droppedNodes() > before);
        awaitTwoCopies(remote, 2, near);
        awaitTwoCopies(remote, 2, far);
        System.out.printf(
            "Node %d killed; all copies restored after %.1f s%n",
            victim, (System.nanoTime() - startNs) / 1e9);
        if (round < victims.size() - 1) {
          nodes.start(victim);
          nodes.awaitServing(victim);
          near.awaitMore(30);
        }
      }
      assertThat(Stream.of(near, far).flatMap(load -> List.copyOf(load.acknowledged).stream()))
          .allMatch(key -> isRight(remote, key));
      assertThat(List.copyOf(single.acknowledged).stream().map(key -> isRight(mapped, key)))
          .contains(true, false);
    }
  }

  @Test
  @Tag("slow")
  void aPausedNodeIsDroppedAndComesBack() throws Exception {
    try (StoreNodes nodes = new StoreNodes(folder, 3, "256mb");
        TensorStore store =
            TensorStore.connect(nodes.options().replicas(2).directMapping(false).build());
        Load load = new Load(store, "key", false)) {
      load.awaitMore(100);
      long before = nodes.droppedNodes();
      nodes.process(0).signal("STOP");
      Fixtures.eventually("the node is dropped", () -> nodes.droppedNodes() > before);
      awaitTwoCopies(store, 2, load);
      nodes.process(0).signal("CONT");
      awaitTwoCopies(store, 3, load);
      load.awaitMore(100);
      assertThat(List.copyOf(load.acknowledged)).allMatch(key -> isRight(store, key));
    }
  }

  /**
   * The leader is the harder one to lose. The client's first call waits until the other node goes
   * on.
   */
  @Test
  void whatOneOfTwoNodesAcknowledgesWhileTheOtherIsPausedStays() throws Exception {
    try (StoreNodes nodes = new StoreNodes(folder, 2, "16mb");
        TensorStore store = TensorStore.connect(nodes.options().build());
        TensorStore impatient =
            TensorStore.connect(nodes.options().timeout(Duration.ofSeconds(2)).build())) {
      store
          .withReplicas(2)
          .put(List.of("replaced", "removed", "kept"), Collections.nCopies(3, new byte[] {1}));
      nodes.process(0).signal("STOP");
      assertThat(store.remove("removed")).isEqualTo(Removal.REMOVED);
      store.upsert("replaced", new byte[] {2});
      store.withPinning().put("new", new byte[] {3});
      Fixtures.eventually("the node is dropped", () -> nodes.droppedNodes() > 0);
      Fixtures.eventually(
          "a client with a short timeout finds the other node",
          () -> impatient.async().exists("new").exceptionally(_ -> false).join());
      nodes.process(0).signal("CONT");
      try (TensorStore ofWoken =
          TensorStore.connect(
              nodes.options().addresses(nodes.addresses.split(",", -1)[0]).build())) {
        assertThat(ofWoken.keys("")).containsExactly("kept", "new", "replaced");
        Fixtures.eventually("it is back", () -> store.copies("kept") == 2);
        assertThat(ofWoken.get("replaced").orElseThrow()).containsExactly(2);
      }

      // A node that is told to stop hands its values over, and the last one goes on alone.
      nodes.process(1).signal("TERM");
      nodes.process(1).finish(143);
      assertThat(store.get(List.of("kept", "new", "replaced"))).allMatch(Optional::isPresent);
      assertThat(store.stats().lostValues()).isZero();

      long published = store.publish("model", Map.of("w", Tensor.of(new int[1])));
      nodes.kill(0);
      Fixtures.eventually("it has died", () -> !nodes.answers(0));
      CompletableFuture<Boolean> put = store.async().put("kept", new byte[] {4});
      nodes.start(0);
      assertThat(put.join()).as("a put waits while the only node restarts").isTrue();
      assertThat(store.publish("model", Map.of("w", Tensor.of(new int[1]))))
          .isEqualTo(published + 1);
    }
  }

  private static StoreOptions.Builder nodeAt(int port, int... others) {
    String addresses =
        IntStream.concat(IntStream.of(port), IntStream.of(others))
            .mapToObj(each -> "127.0.0.1:" + each)
            .collect(Collectors.joining(","));
    return StoreOptions.builder().addresses(addresses).memory(1 << 20).lease(Duration.ZERO);
  }

  @Test
  void aNodeThatKnowsOnlyItsOwnAddressIsFoundAfterARestart() throws Exception {
    int port = Fixtures.freePort();
    TensorStore first = TensorStore.serve(nodeAt(port).build());
    try (TensorStore second = TensorStore.serve(nodeAt(port).port(0).build())) {
      first.put("key", new byte[1]);
      first.close();
      try (TensorStore restarted = TensorStore.serve(nodeAt(port).build())) {
        Fixtures.eventually(
            "they are one store", () -> restarted.exists("key") && second.stats().nodes() == 2);
      }
    }
  }

  @Test
  void aReaderNeverGetsAnotherVersionWithTheSameNumber() throws Exception {
    StoreOptions options = nodeAt(Fixtures.freePort()).build();
    TensorStore first = TensorStore.serve(options);
    first.publish("model", Map.of("w", Tensor.of(new int[] {1})));
    try (TensorStore reader =
            TensorStore.connect(options.toBuilder().memory(0).directMapping(false).build());
        PublishedVersion version = reader.awaitVersion("model", 0, Duration.ZERO).orElseThrow()) {
      first.close();
      try (TensorStore restarted = TensorStore.serve(options)) {
        assertThat(restarted.publish("model", Map.of("w", Tensor.of(new int[] {2}))))
            .isEqualTo(version.number());
        assertThatThrownBy(() -> version.get("w")).hasMessageContaining("has gone");
      }
    }
  }

  @Test
  void aLastCopyIsHandedOverThoughNotAllReplicasFit() {
    try (TensorStore small = TensorStore.embedded(nodeAt(1).memory(4096).build())) {
      StoreOptions contributor = nodeAt(1).addresses(small.addresses()).build();
      TensorStore one = TensorStore.connect(contributor);
      TensorStore two = TensorStore.connect(contributor);
      one.withReplicas(2).put("key", new byte[10_000]);
      two.close();
      try (TensorStore last = TensorStore.connect(contributor)) {
        one.close();
        assertThat(last.get("key")).isPresent();
      }
    }
  }

  @Test
  void nodesBeyondTheIndexsMembersServeAndTakeTheirPlaces() throws Exception {
    List<TensorStore> nodes = new ArrayList<>(List.of(TensorStore.embedded(nodeAt(1).build())));
    try {
      StoreOptions joining = nodeAt(1).addresses(nodes.getFirst().addresses()).port(0).build();
      Stream.generate(() -> Fixtures.onThread(() -> TensorStore.serve(joining)))
          .limit(6)
          .toList()
          .forEach(node -> nodes.add(node.join()));
      nodes.getLast().withReplicas(7).put("key", new byte[1]);
      while (nodes.size() > 1) {
        nodes.removeFirst().close();
        assertThat(nodes.getLast().copies("key")).isEqualTo(nodes.size());
      }
    } finally {
      nodes.forEach(TensorStore::close);
    }
  }

  @Test
  void aNodeFoundsNoStoreWhileAnAddressIsSilent() throws Exception {
    try (ServerSocket silent = new ServerSocket(0, 100, InetAddress.getLoopbackAddress())) {
      StoreOptions options =
          nodeAt(Fixtures.freePort(), silent.getLocalPort())
              .timeout(Duration.ofMillis(500))
              .build();
      assertThatThrownBy(() -> TensorStore.serve(options).close())
          .hasMessageContainingAll(
              "no answer from 127.0.0.1:" + silent.getLocalPort(), "a second one");
    }
  }

  /** Holds the latest version, and dies in the middle of publishing the next. */
  static final class DyingPublisher {
    public static void main(String[] args) {
      TensorStore store = TensorStore.connect(args[0]);
      assertThat(store.awaitVersion("model", 0, Duration.ZERO)).isPresent();
      store.publish("model", Map.of("w", Tensor.of(new int[] {2})));
      try {
        store
            .files()
            .withProgress((_, _) -> Runtime.getRuntime().halt(0))
            .importVersion(Path.of(args[1]), "model");
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
      throw new AssertionError("It has not died.");
    }
  }

  @Test
  void aDeadClientLeavesTheLastVersionWholeAndHoldsNothing() throws Exception {
    try (TensorStore store = TensorStore.embedded()) {
      Path file = folder.resolve("model.safetensors");
      store.publish(
          "model", Map.of("w", Tensor.of(new int[100_000]), "v", Tensor.of(new int[100_000])));
      store.files().exportVersion("model", file);
      LocalRanks.processes(
          1, DyingPublisher.class, new String[] {store.addresses(), file.toString()});
      try (PublishedVersion version = store.awaitVersion("model", 0, Duration.ZERO).orElseThrow()) {
        assertThat(version.getAll()).hasToString("{w=INT32[1]}");
      }
      Fixtures.eventually("its room is free", () -> store.stats().usedBytes() < 1000);
    }
  }

  /** Contributes memory, stores a pinned value there, and never closes. */
  static final class Contributor {
    public static void main(String[] args) throws IOException {
      TensorStore store =
          TensorStore.connect(StoreOptions.builder().addresses(args[0]).memory(64 << 20).build());
      store.withPinning().put("big", new byte[20 << 20]);
      if (args.length > 1) {
        Runtime.getRuntime().halt(0);
      }
    }
  }

  /** A program that forgets to close must still end. */
  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void whatADeadClientHeldIsReclaimed(boolean halts) throws Exception {
    try (TensorStore store = TensorStore.embedded(StoreOptions.builder().memory(1 << 20).build())) {
      LocalRanks.processes(
          1,
          Contributor.class,
          halts ? new String[] {store.addresses(), "halt"} : new String[] {store.addresses()});
      Fixtures.eventually("its value is out of the index", () -> store.stats().keys() == 0);
      assertThat(store.stats().capacityBytes()).isEqualTo(1 << 20);
      assertThat(store.put("big", new byte[1])).isTrue();
    }
  }
}
