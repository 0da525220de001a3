package io.muster.tests.store;

import io.muster.store.StoreOptions;
import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** Processes of {@code muster store serve} that make up one store. */
final class StoreNodes implements AutoCloseable {
  final String addresses;
  private final Path folder;
  private final String memory;
  private final List<Integer> ports = new ArrayList<>();
  private final List<Shell> all = new ArrayList<>();
  private final Map<Integer, Shell> running = new HashMap<>();

  /** Returns when all are one store. */
  StoreNodes(Path folder, int count, String memory) throws Exception {
    this.folder = folder;
    this.memory = memory;
    while (ports.size() < count) {
      int port = Fixtures.freePort();
      if (!ports.contains(port)) {
        ports.add(port);
      }
    }
    addresses = ports.stream().map(port -> "127.0.0.1:" + port).collect(Collectors.joining(","));
    try {
      start(0);
      awaitServing(0);
      for (int node = 1; node < count; node++) {
        start(node);
      }
      for (int node = 1; node < count; node++) {
        awaitServing(node);
      }
    } catch (Exception | AssertionError e) {
      close();
      throw e;
    }
  }

  void start(int node) throws IOException {
    running.put(
        node,
        new Shell(
            folder,
            Map.of(),
            Shell.MUSTER,
            "store",
            "serve",
            "--addresses",
            addresses,
            "--port",
            "" + ports.get(node),
            "--memory",
            memory));
    all.add(running.get(node));
  }

  void awaitServing(int node) throws Exception {
    running.get(node).await(output -> output.contains("Serving at"));
  }

  Shell process(int node) {
    return running.get(node);
  }

  /** Returns how many times any node has said that it dropped one. */
  long droppedNodes() throws IOException {
    long count = 0;
    for (Shell node : all) {
      count += Shell.all("(goes on without)", node.output()).size();
    }
    return count;
  }

  boolean answers(int node) {
    try (Socket _ = new Socket(InetAddress.getLoopbackAddress(), ports.get(node))) {
      return true;
    } catch (IOException e) {
      return false;
    }
  }

  void kill(int node) {
    running.remove(node).close();
  }

  StoreOptions.Builder options() {
    return StoreOptions.builder().addresses(addresses).lease(Duration.ZERO);
  }

  @Override
  public void close() {
    all.forEach(Shell::close);
  }
}
