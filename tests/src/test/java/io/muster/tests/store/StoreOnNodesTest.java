package io.muster.tests.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.OperationTimeoutException;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import io.muster.store.cluster.IndexServer;
import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Secret;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A client of nodes in other processes, which stay alive. */
class StoreOnNodesTest {
  @TempDir static Path folder;
  private static StoreNodes nodes;

  @BeforeAll
  static void start() throws Exception {
    nodes = new StoreNodes(folder, 2, "128mb");
  }

  @AfterAll
  static void stop() {
    nodes.close();
  }

  abstract static class OnNodes extends StoreBehaviour {
    private final TensorStore store;

    OnNodes(StoreOptions.Builder options) {
      store = TensorStore.connect(options.build());
    }

    @Override
    TensorStore store() {
      return store;
    }

    @AfterAll
    void close() {
      store.withLease(Duration.ZERO).removeAll();
      store.close();
    }
  }

  @Nested
  class Mapped extends OnNodes {
    Mapped() {
      super(nodes.options());
    }
  }

  @Nested
  class OverTcpWithTwoCopies extends OnNodes {
    OverTcpWithTwoCopies() {
      super(nodes.options().directMapping(false).replicas(2));
    }
  }

  private static String run(int status, Map<String, String> variables, String... command)
      throws Exception {
    try (Shell shell =
        new Shell(
            folder,
            variables,
            Stream.concat(Stream.of(Shell.MUSTER), Stream.of(command)).toArray(String[]::new))) {
      return shell.finish(status);
    }
  }

  @Test
  void theExampleRuns() throws Exception {
    assertThat(
            run(
                0,
                Map.of("MUSTER_STORE_ADDRESSES", nodes.addresses, "MUSTER_STORE_LEASE", "0"),
                "run",
                "-n",
                "3",
                "io.muster.examples.PublishWeights"))
        .contains("published version 3", "version 3 has step 3, weight 3.0 and bias -3.0");
  }

  @Test
  void aClientWaitsForTheFirstNodesPool() {
    try (EventLoop loop = new EventLoop(Secret.from(Secret.Realm.STORE, System.getenv()));
        IndexServer starting =
            new IndexServer(loop, InetAddress.getLoopbackAddress(), 0, 0, List.of())) {
      StoreOptions options =
          nodes.options().addresses(starting.address()).timeout(Duration.ofSeconds(1)).build();
      assertThatThrownBy(() -> TensorStore.connect(options).close())
          .isInstanceOf(OperationTimeoutException.class)
          .hasMessageContaining("has no node");
    }
  }

  @Test
  void mistakesInReachingAStoreAreNamed() throws Exception {
    assertThatThrownBy(() -> TensorStore.connect(nodes.options().secret("another").build()))
        .hasMessageContaining("MUSTER_STORE_SECRET");
    assertThatThrownBy(() -> TensorStore.serve(nodes.options().build()))
        .hasMessageContaining("Cannot listen on " + nodes.addresses.split(",", -1)[0]);
    String nowhere = "127.0.0.1:" + Fixtures.freePort();
    assertThatThrownBy(
            () ->
                TensorStore.connect(
                    nodes.options().addresses(nowhere).timeout(Duration.ofMillis(300)).build()))
        .isInstanceOf(OperationTimeoutException.class)
        .hasMessageContaining("no store answers at " + nowhere)
        .hasMessageContaining("Start one");
    try (ServerSocket paused = new ServerSocket(0, 50, InetAddress.getLoopbackAddress())) {
      String silent = "127.0.0.1:" + paused.getLocalPort();
      assertThat(run(1, Map.of(), "store", "ls", "--addresses", silent, "--timeout", "300ms"))
          .contains(silent + " is silent")
          .doesNotContain("Start one");
    }
    assertThat(run(2, Map.of(), "store", "serve", "--memory", "lots")).contains("Write sizes like");
  }
}
