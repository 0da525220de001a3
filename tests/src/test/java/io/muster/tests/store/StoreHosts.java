package io.muster.tests.store;

import io.muster.core.internal.Sizes;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import io.muster.tests.hosts.Cluster;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Runs a store's nodes and clients on hosts that are network namespaces, with a short failure
 * timeout.
 */
final class StoreHosts implements AutoCloseable {
  /** {@code -Dmuster.store.failureTimeoutMs=10000} gives the one that users have. */
  static final long FAILURE_TIMEOUT_MS = Long.getLong("muster.store.failureTimeoutMs", 2500);

  final Cluster cluster;
  private final int hosts;

  /** The host of each node. */
  private final List<Integer> layout;

  private final Shell[] nodes;
  private final String memory;

  StoreHosts(Path folder, int hosts, List<Integer> layout, String memory) throws Exception {
    cluster = new Cluster(folder, hosts);
    this.hosts = hosts;
    this.layout = layout;
    this.memory = memory;
    nodes = new Shell[layout.size()];
  }

  static List<String> java(Class<?> main, List<String> options, String... args) {
    List<String> command =
        new ArrayList<>(
            List.of(Path.of(System.getProperty("java.home"), "bin", "java").toString()));
    command.addAll(options);
    command.addAll(
        List.of(
            "--enable-native-access=ALL-UNNAMED",
            "-cp",
            System.getProperty("java.class.path"),
            main.getName()));
    command.addAll(List.of(args));
    return command;
  }

  /** Starts a program on a host, with the store's addresses in its environment. */
  Shell run(int host, Class<?> main, String... args) throws IOException {
    String addresses =
        IntStream.range(0, nodes.length)
            .mapToObj(node -> Cluster.address(layout.get(node)) + ":" + (5711 + node))
            .collect(Collectors.joining(","));
    List<String> options =
        List.of(
            "-ea:io.muster...",
            "-Xmx256m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-XX:-UsePerfData",
            "-Dmuster.store.failureTimeoutMs=" + FAILURE_TIMEOUT_MS);
    return cluster.start(
        host,
        Map.of("MUSTER_STORE_ADDRESSES", addresses, "MUSTER_STORE_SECRET", "test"),
        java(main, options, args));
  }

  /** A node, as {@code muster store serve} runs it. Usage: {@code ADDRESS PORT MEMORY}. */
  static final class Node {
    public static void main(String[] args) throws InterruptedException {
      TensorStore node =
          TensorStore.serve(
              StoreOptions.fromEnvironment().toBuilder()
                  .bindAddress(args[0])
                  .port(Integer.parseInt(args[1]))
                  .memory(Sizes.parse(args[2]))
                  .build());
      Runtime.getRuntime().addShutdownHook(new Thread(node::close));
      System.out.println("Serving");
      Thread.currentThread().join();
    }
  }

  Shell node(int node) {
    return nodes[node];
  }

  /** Starts each node that is not running. */
  void startNodes() throws IOException {
    for (int node = 0; node < nodes.length; node++) {
      if (nodes[node] == null || !nodes[node].isAlive()) {
        nodes[node] =
            run(
                layout.get(node),
                Node.class,
                Cluster.address(layout.get(node)),
                "" + (5711 + node),
                memory);
      }
    }
  }

  void awaitNodes() throws Exception {
    for (int node = 0; node < nodes.length; node++) {
      int each = node;
      Fixtures.eventually(
          "node " + node + " serves",
          () -> {
            startNodes();
            Thread.sleep(20);
            return nodes[each].output().contains("Serving");
          });
    }
  }

  /** Kills a process, and waits until it has gone. */
  static void kill(Shell process) throws Exception {
    // An nsenter that has just started could otherwise fork after its children were listed.
    process.signalAll("STOP");
    process.signalAll("KILL");
    Fixtures.eventually("it has died", () -> !process.isAlive());
  }

  /**
   * Drops all packets between the hosts whose bits are set and the others. Zero mends the network.
   */
  void split(int side) throws Exception {
    for (int host = 0; host < hosts; host++) {
      int own = side >> host & 1;
      cluster.filter(
          host,
          Stream.concat(
                  IntStream.range(0, hosts)
                      .filter(other -> (side >> other & 1) != own)
                      .mapToObj(other -> "ip saddr " + Cluster.address(other) + " drop"),
                  Stream.of("accept"))
              .toArray(String[]::new));
    }
  }

  void resetConnections(int host) throws Exception {
    cluster.sh(host, "ss -HtnK state established >/dev/null");
  }

  @Override
  public void close() {
    cluster.close();
  }
}
