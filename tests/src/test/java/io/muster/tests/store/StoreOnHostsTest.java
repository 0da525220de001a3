package io.muster.tests.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.OperationTimeoutException;
import io.muster.core.Tensor;
import io.muster.store.StoreFullException;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import io.muster.tests.hosts.Cluster;
import io.muster.tests.store.StoreChaos.Fault;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Stores on hosts that are network namespaces. */
@Tag("outside")
class StoreOnHostsTest {
  @TempDir Path folder;

  @BeforeAll
  static void needsHosts() throws Exception {
    Cluster.assumePossible();
  }

  @Test
  void aShortRunOfChaos() throws Exception {
    List<Fault> plan =
        List.of(
            Fault.PAUSE_WRITER_AND_RESET_ITS_CONNECTIONS,
            Fault.PAUSE_NODE_AND_KILL_THE_OTHERS,
            Fault.RESTART_NODE_IN_A_SPLIT);
    assertThat(StoreChaos.run(folder, 1, 2, plan)).endsWith("no violation.");
  }

  /**
   * Puts 50 keys with two replicas. Once it has been told to go on, it reads them and tries a
   * write.
   */
  static final class Survivor {
    public static void main(String[] args) throws Exception {
      List<String> keys = IntStream.range(0, 50).mapToObj(i -> "key" + i).toList();
      try (TensorStore store = TensorStore.connect();
          TensorStore impatient =
              TensorStore.connect(
                  StoreOptions.fromEnvironment().toBuilder()
                      .timeout(Duration.ofSeconds(2))
                      .build())) {
        keys.forEach(key -> store.withReplicas(2).put(key, new byte[1]));
        store.withReplicas(2).publish("model", Map.of("w", Tensor.of(new int[] {7})));
        System.out.println("stored");
        Fixtures.eventually("the other host is cut off", () -> Files.exists(Path.of("cut")));
        Fixtures.eventually(
            "the store says why", () -> refusalBy(impatient).contains("refuses writes"));
        assertThat(store.get(keys)).allMatch(Optional::isPresent);
        assertThat(store.files().exportKeys("", Path.of("saved"))).isEqualTo(51);
        System.out.println("read");
        store.upsert("key0", new byte[2]);
        assertThat(store.get(keys)).allMatch(Optional::isPresent);
        assertThat(store.stats().lostValues()).isZero();
      }
    }

    private static String refusalBy(TensorStore store) {
      try {
        return "It answered " + store.pin("key0");
      } catch (OperationTimeoutException e) {
        return e.getMessage();
      }
    }
  }

  /**
   * The host loses power, so that nothing tells the others whether it has died, and later comes
   * back.
   */
  @Test
  void oneOfTwoHostsWithTwoNodesEachMayDie() throws Exception {
    try (StoreHosts hosts = new StoreHosts(folder, 2, List.of(0, 0, 1, 1), "1mb")) {
      hosts.awaitNodes();
      Shell client = hosts.run(1, Survivor.class);
      client.await(output -> output.contains("stored"));
      hosts.cluster.isolate(0);
      StoreHosts.kill(hosts.node(0));
      StoreHosts.kill(hosts.node(1));
      Files.createFile(folder.resolve("cut"));
      client.await(output -> output.contains("read\n"));
      hosts.cluster.heal();
      client.finish(0);
    }
  }

  static final class FillsSharedMemory {
    public static void main(String[] args) throws IOException {
      try (TensorStore store =
          TensorStore.embedded(StoreOptions.builder().memory(64 << 20).build())) {
        Path other = Files.write(Path.of("/dev/shm/other"), new byte[69 << 20]);
        assertThatThrownBy(() -> store.put("key", new byte[8 << 20]))
            .isInstanceOf(StoreFullException.class)
            .hasMessageContaining("/dev/shm");
        Files.delete(other);
        assertThat(store.put("key", new byte[60 << 20])).isTrue();
      }
    }
  }

  @Test
  void sharedMemoryThatFillsAfterTheStartIsNamed() throws Exception {
    try (StoreHosts hosts = new StoreHosts(folder, 1, List.of(), "")) {
      hosts.cluster.sh(0, "mount -o remount,size=70m /dev/shm");
      assertThat(hosts.run(0, FillsSharedMemory.class).finish(0)).contains("/dev/shm has filled");
    }
  }
}
