package io.muster.tests.store;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import io.muster.tests.store.StoreHistory.Action;
import io.muster.transport.host.ShmDirectory;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Kills, stops, pauses and cuts off the nodes and clients of real stores of 1 to 4 nodes, each on a
 * host of its own, and checks the {@link StoreHistory} of every key. Usage: {@code [FAULTS [SEED
 * [NODES]]]}.
 */
public final class StoreChaos {
  enum Fault {
    KILL_NODE,
    TERMINATE_NODE,
    PAUSE_NODE,
    /** The woken node is then the only one with an index, and that may be stale. */
    PAUSE_NODE_AND_KILL_THE_OTHERS,
    RESET_CONNECTIONS,
    SPLIT_NETWORK,
    RESTART_NODE_IN_A_SPLIT,
    KILL_CLIENT,
    PAUSE_CLIENT,
    PAUSE_WRITER_AND_RESET_ITS_CONNECTIONS
  }

  private final Path folder;
  private final Random random;
  private final int nodes;
  private final int hostCount;
  private final StoreHosts hosts;
  private final StoreHistory history = new StoreHistory();
  private final List<Path> historyFiles = new ArrayList<>();

  /** The first writes only large values, on the first host. The others take the hosts in turn. */
  private final Shell[] clients;

  private StoreChaos(Path folder, long seed, int nodes) throws Exception {
    this.folder = folder;
    this.nodes = nodes;
    random = new Random(seed);
    hostCount = Math.max(2, nodes);
    clients = new Shell[1 + Math.min(hostCount, 3)];
    hosts = new StoreHosts(folder, hostCount, IntStream.range(0, nodes).boxed().toList(), "64mb");
  }

  public static void main(String[] args) throws Exception {
    int faults = args.length > 0 ? Integer.parseInt(args[0]) : 300;
    long seed = args.length > 1 ? Long.parseLong(args[1]) : new Random().nextInt(1_000_000);
    List<Integer> sizes =
        args.length > 2 ? List.of(Integer.parseInt(args[2])) : List.of(1, 2, 3, 4);
    for (int nodes : sizes) {
      Path folder = Files.createTempDirectory("muster-store-chaos");
      Random random = new Random(seed + nodes);
      List<Fault> plan = new ArrayList<>();
      while (plan.size() < Math.ceilDiv(faults, sizes.size())) {
        plan.add(Fault.values()[plan.size() % Fault.values().length]);
      }
      Collections.shuffle(plan, random);
      System.out.println(run(folder, seed, nodes, plan));
      ShmDirectory.delete(folder);
    }
  }

  /**
   * Injects faults, and returns a summary. Throws if the rule was broken, or the store did not
   * recover.
   */
  static String run(Path folder, long seed, int nodes, List<Fault> plan) throws Exception {
    StoreChaos chaos = new StoreChaos(folder, seed, nodes);
    try (StoreHosts _ = chaos.hosts) {
      chaos.recover();
      for (Fault fault : plan) {
        Files.writeString(
            folder.resolve("faults"),
            System.nanoTime() + " " + fault + "\n",
            StandardOpenOption.CREATE,
            StandardOpenOption.APPEND);
        chaos.inject(fault);
        if (chaos.random.nextInt(4) > 0) {
          chaos.recover();
        }
      }
      chaos.recover();
      return "Seed %d, %d nodes: %d faults, %s".formatted(seed, nodes, plan.size(), chaos.check());
    } catch (AssertionError e) {
      throw new AssertionError(
          "Seed %d, %d nodes. The logs are in %s. %s"
              .formatted(seed, nodes, folder, e.getMessage()),
          e);
    }
  }

  private void startAll() throws IOException {
    hosts.startNodes();
    for (int client = 0; client < clients.length; client++) {
      if (clients[client] == null || !clients[client].isAlive()) {
        historyFiles.add(Files.createFile(folder.resolve("history" + historyFiles.size())));
        List<String> args =
            new ArrayList<>(
                List.of(historyFiles.getLast().toString(), "" + random.nextLong(), "" + nodes));
        args.addAll(client == 0 ? List.of("large") : List.of());
        clients[client] =
            hosts.run(hostOf(client), StoreChaosClient.class, args.toArray(String[]::new));
      }
    }
  }

  private int hostOf(int client) {
    return client == clients.length - 1 ? hostCount - 1 : Math.max(0, client - 1);
  }

  /** Waits until all nodes serve, and every client has had writes acknowledged. */
  private void recover() throws Exception {
    hosts.awaitNodes();
    long[] before = new long[clients.length];
    for (int client = 0; client < clients.length; client++) {
      before[client] =
          clients[client] == null || !clients[client].isAlive() ? 0 : progressOf(client);
    }
    for (int client = 0; client < clients.length; client++) {
      int each = client;
      Fixtures.eventually(
          "client " + client + " writes again",
          () -> {
            before[each] = clients[each] != null && clients[each].isAlive() ? before[each] : 0;
            startAll();
            Thread.sleep(20);
            return progressOf(each) > before[each];
          });
    }
  }

  /** A client prints a dot for every few writes, and a line for every exception. */
  private long progressOf(int client) throws IOException {
    return clients[client]
        .output()
        .lines()
        .mapToLong(line -> line.chars().takeWhile(c -> c == '.').count())
        .sum();
  }

  /** Lets time pass, in failure timeouts. */
  private void pass(double least, double most) throws InterruptedException {
    Thread.sleep((long) (StoreHosts.FAILURE_TIMEOUT_MS * random.nextDouble(least, most)));
  }

  /** Lets the last client have some writes acknowledged, unless the store stays unable to. */
  private void allowWrites() throws Exception {
    long enough = progressOf(clients.length - 1) + 10;
    for (int tenth = 0; tenth < 20 && progressOf(clients.length - 1) < enough; tenth++) {
      pass(0.1, 0.11);
    }
  }

  private void killNode(int node) throws Exception {
    StoreHosts.kill(hosts.node(node));
    onNodeDown();
  }

  /** A node that has not begun to serve may have no index yet. */
  private void onNodeDown() throws IOException {
    for (int node = 0; node < nodes; node++) {
      if (hosts.node(node).isAlive() && hosts.node(node).output().contains("Serving")) {
        return;
      }
    }
    history.onAllNodesDead(System.nanoTime());
  }

  private void inject(Fault fault) throws Exception {
    int node = random.nextInt(nodes);
    Shell client = clients[random.nextInt(clients.length)];
    switch (fault) {
      case KILL_NODE -> {
        killNode(node);
        pass(0, 0.3);
      }
      case TERMINATE_NODE -> {
        hosts.awaitNodes();
        hosts.node(node).signalChildren("TERM");
        Fixtures.eventually("it has ended", () -> !hosts.node(node).isAlive());
        onNodeDown();
      }
      case PAUSE_NODE -> pause(hosts.node(node), 0.2, 2);
      case PAUSE_NODE_AND_KILL_THE_OTHERS -> {
        hosts.node(node).signalChildren("STOP");
        // Unless it is also cut off, it wakes to find the later view waiting in its sockets.
        hosts.split(random.nextBoolean() ? 1 << node : 0);
        pass(1.2, 2);
        if (nodes > 1) {
          allowWrites();
        }

        for (int other = 0; other < nodes; other++) {
          if (other != node) {
            killNode(other);
          }
        }
        onNodeDown();
        hosts.split(0);
        hosts.node(node).signalAll("CONT");
        pass(0.2, 0.5);
      }
      case RESET_CONNECTIONS -> {
        for (int reset = 0; reset < 5; reset++) {
          hosts.resetConnections(random.nextInt(hostCount));
          pass(0, 0.04);
        }
      }
      case SPLIT_NETWORK, RESTART_NODE_IN_A_SPLIT -> {
        hosts.split(random.nextInt(1, (1 << hostCount) - 1));
        if (fault == Fault.RESTART_NODE_IN_A_SPLIT) {
          pass(0, 1);
          killNode(node);
          hosts.startNodes();
        }
        pass(0.4, 2);
        hosts.split(0);
      }
      case KILL_CLIENT -> StoreHosts.kill(client);
      case PAUSE_CLIENT -> pause(client, 0.1, 1.2);
      case PAUSE_WRITER_AND_RESET_ITS_CONNECTIONS -> {
        clients[0].signalChildren("STOP");
        hosts.resetConnections(0);
        pass(1.2, 1.6);
        clients[0].signalAll("CONT");
        pass(0.1, 0.2);
      }
    }
    startAll();
  }

  private void pause(Shell process, double least, double most) throws Exception {
    process.signalChildren("STOP");
    pass(least, most);
    process.signalAll("CONT");
  }

  private String check() throws Exception {
    for (Shell client : clients) {
      StoreHosts.kill(client);
    }
    for (Path file : historyFiles) {
      String text = Files.readString(file);
      history.add(text.substring(0, text.lastIndexOf('\n') + 1).lines().toList());
    }
    List<String> violations = history.violations();
    assertThat(violations.stream().limit(5))
        .as("the first of %d violations", violations.size())
        .isEmpty();
    try (Stream<Path> files = Files.list(folder)) {
      for (Path log : files.filter(file -> file.toString().endsWith(".log")).toList()) {
        // A process that starts during a fault may give up on the store, and is started again.
        assertThat(
                Shell.all(
                    "(.*(?:failed, and will|two separate stores|Exception in"
                        + " thread(?!.*OperationTimeout)).*)",
                    Files.readString(log)))
            .as("%s", log)
            .isEmpty();
      }
    }
    long found = history.count(call -> call.action() == Action.READ && call.value() != 0);
    assertThat(found).as("reads that found a value").isPositive();
    return "%d writes, %d reads of a value and %d of none, no violation."
        .formatted(
            history.count(call -> call.action() != Action.READ),
            found,
            history.count(call -> call.action() == Action.READ) - found);
  }
}
