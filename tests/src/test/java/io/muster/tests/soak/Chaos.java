package io.muster.tests.soak;

import io.muster.group.NodeSettings;
import io.muster.tests.NetworkNamespace;
import io.muster.transport.host.ShmDirectory;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Kills, terminates, pauses and replaces real processes at random, resets their connections, fills
 * their heaps and throws errors into their threads. Meanwhile they run and check messages and
 * collectives of every kind. Each process is a {@link ChaosRank}, whose output tells this class how
 * far it has come. With an odd seed, the group has a heartbeat relay. Usage: {@code [KILLS
 * [SEED]]}.
 */
public final class Chaos {
  private static final int SIZE = 5;
  private static final int RESETS_PER_KILL = 5;
  private static final Duration FAILURE_TIMEOUT = Duration.ofSeconds(2);

  /** A wait that lasts longer than this counts as a hang. */
  private static final Duration HANG_TIMEOUT = Duration.ofSeconds(90);

  /** The ranks' JVM options, which favour a quick start over quick reductions. */
  private static final List<String> JVM_OPTIONS =
      List.of(
          "--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED",
          "--enable-native-access=ALL-UNNAMED",
          "-XX:TieredStopAtLevel=1",
          "-XX:+UseSerialGC",
          "-Xmx256m");

  /** A line that a process has printed. The text is null when its output has ended. */
  private record OutputLine(RankProcess from, String text) {}

  /** One process that fills, or once filled, a slot. */
  private static final class RankProcess {
    Process process;

    /** Whether this class has killed it. Otherwise it must not end before it is told to stop. */
    boolean killed;

    /** Whether it has been paused for long enough to be dropped. No other process may be. */
    boolean mayBeEvicted;

    /** Whether it has carried out the last fault that it was told to. */
    boolean hasInjected;

    /** Whether the latest step that it reported had a contributor in every slot. */
    boolean inFullGroup;

    /** Whether it has said that it is about to call {@code join()}. */
    boolean joining;

    /** The end of its output, for the message of a violation. */
    final StringBuilder output = new StringBuilder();
  }

  private final long seed;
  private final Random random;

  /** The latest process of each slot. */
  private final RankProcess[] latest = new RankProcess[SIZE];

  /** Every process that was ever started, for the check for leaks. */
  private final List<Process> started = new ArrayList<>();

  private final BlockingQueue<OutputLine> lines = new LinkedBlockingQueue<>();

  /** The first digest that any rank reported for each step. All later reports must equal it. */
  private final Map<Long, String> digestsByStep = new HashMap<>();

  /** How often each kind of fault and recovery has happened, for the summary. */
  private final Map<String, Integer> faultCounts = new TreeMap<>();

  /** The ranks end their loop once this file exists. */
  private Path stopFile;

  private URI rendezvous;

  /** Where the ranks run. It is null if none can be made, and no connection is then reset. */
  private NetworkNamespace network;

  private long lastStep;
  private int resets;
  private int kills;

  public Chaos(long seed) {
    this.seed = seed;
    random = new Random(seed);
  }

  public static void main(String[] args) throws Exception {
    long seed = args.length > 1 ? Long.parseLong(args[1]) : System.nanoTime() % 1_000_000;
    System.out.println(new Chaos(seed).run(args.length > 0 ? Integer.parseInt(args[0]) : 500));
  }

  /** Returns a summary, or throws at a wrong result, a hang or a leak. */
  public String run(int wantedKills) throws Exception {
    Path folder = Files.createTempDirectory("muster-chaos");
    stopFile = folder.resolve("stop");
    // One of the ranks hosts a file:// rendezvous, so the kills hit the rendezvous too.
    rendezvous = folder.resolve("rendezvous").toUri();
    network = NetworkNamespace.isPossible() ? new NetworkNamespace() : null;
    try (NetworkNamespace _ = network) {
      for (int rank = 0; rank < SIZE; rank++) {
        start(rank, false);
      }
      awaitFullGroup();
      while (kills < wantedKills) {
        injectFaults(wantedKills - kills);
        awaitFullGroup();
        awaitFullGroup(); // A paused rank reports its last step in a full group before it is
        // evicted.
        Stream.of(latest).forEach(each -> each.mayBeEvicted = false);
        while (network != null && resets < kills * RESETS_PER_KILL) {
          reset();
          if (random.nextBoolean()) {
            awaitFullGroup();
          }
        }
        if (random.nextInt(8) == 0) {
          faultCounts.merge("full heaps", 1, Integer::sum);
          inject(random.nextInt(SIZE), ChaosRank.Fault.FULL_HEAP);
        }
        awaitFullGroup();
      }
      Files.createFile(stopFile);
      for (RankProcess rankProcess : latest) {
        require(
            rankProcess.process.waitFor(HANG_TIMEOUT) && rankProcess.process.exitValue() == 0,
            "a rank did not exit with status 0:\n" + rankProcess.output);
      }
      checkLeaks();
      return "Seed %d: %d kills and %s in %d steps, no wrong result, needless eviction, hang or leak. %s"
          .formatted(
              seed,
              kills,
              network == null ? "no resets, which need root and iproute2," : resets + " resets",
              lastStep,
              faultCounts);
    } finally {
      started.forEach(Process::destroyForcibly);
      for (Path path : List.of(stopFile, Path.of(rendezvous), folder)) {
        Files.deleteIfExists(path);
      }
    }
  }

  /**
   * Kills and replaces some ranks, and sometimes pauses one or kills a joiner. It hits at most
   * three ranks, so that some rank always has the job's state.
   */
  private void injectFaults(int killsLeft) throws Exception {
    List<Integer> victims = new ArrayList<>(IntStream.range(0, SIZE).boxed().toList());
    Collections.shuffle(victims, random);
    int paused = random.nextInt(10) == 0 ? victims.removeLast() : -1;
    victims = victims.subList(0, Math.min(killsLeft, 1 + random.nextInt(paused < 0 ? 3 : 1)));
    Thread.sleep(random.nextInt(40));
    if (paused >= 0) {
      latest[paused].mayBeEvicted = true;
      signal(paused, "STOP");
    } else if (random.nextInt(5) == 0) {
      abort(victims.getFirst());
    }
    for (int victim : victims) {
      if (random.nextInt(4) == 0) {
        terminate(victim);
      }
      kill(victim);
      maybeReset("resets in a recovery");
      Thread.sleep(random.nextInt(25)); // About as long as a recovery takes.
    }
    if (paused >= 0) {
      Thread.sleep(
          random.nextBoolean()
              ? FAILURE_TIMEOUT.dividedBy(8)
              : FAILURE_TIMEOUT.multipliedBy(3).dividedBy(2));
      signal(paused, "CONT");
      faultCounts.merge("pauses", 1, Integer::sum);
    }
    for (int victim : victims) {
      start(victim, true);
    }
    if (network != null && random.nextBoolean()) {
      RankProcess joiner = latest[victims.getFirst()];
      awaitUntil(() -> joiner.joining);
      for (int i = 0; i < 4; i++) {
        maybeReset("resets around an admission");
      }
    }
    if (killsLeft > victims.size() && random.nextInt(5) == 0) {
      RankProcess joiner = latest[victims.getFirst()];
      awaitUntil(() -> joiner.joining);
      Thread.sleep(random.nextInt(300));
      kill(victims.getFirst());
      start(victims.getFirst(), true);
      faultCounts.merge("kills around an admission", 1, Integer::sum);
    }
  }

  /** Resets one, some or all of the connections: control, data and rendezvous alike. */
  private void reset() throws Exception {
    Thread.sleep(random.nextInt(20));
    List<NetworkNamespace.Socket> sockets = new ArrayList<>(network.sockets());
    Collections.shuffle(sockets, random);
    int hit =
        switch (random.nextInt(3)) {
          case 0 -> network.reset(sockets.subList(0, Math.min(1, sockets.size())));
          case 1 -> network.reset(sockets.subList(0, sockets.size() / 4));
          default -> network.resetAll();
        };
    resets += hit > 0 ? 1 : 0;
    faultCounts.merge("sockets reset", hit, Integer::sum);
  }

  private void maybeReset(String when) throws Exception {
    if (network != null && random.nextBoolean()) {
      reset();
      faultCounts.merge(when, 1, Integer::sum);
    }
  }

  private void inject(int rank, ChaosRank.Fault fault) throws Exception {
    RankProcess victim = latest[rank];
    victim.hasInjected = false;
    victim.process.getOutputStream().write(fault.ordinal());
    victim.process.getOutputStream().flush();
    awaitUntil(() -> victim.hasInjected);
  }

  /** Throws an error into a rank, and waits until the others have gone on without it. */
  private void abort(int rank) throws Exception {
    latest[rank].killed = true;
    faultCounts.merge("errors thrown", 1, Integer::sum);
    inject(
        rank,
        random.nextBoolean()
            ? ChaosRank.Fault.ERROR_IN_NODE
            : ChaosRank.Fault.ERROR_IN_CONTROL_THREAD);
    RankProcess other = latest[(rank + 1) % SIZE];
    awaitUntil(() -> !other.inFullGroup);
  }

  private void start(int rank, boolean joining) throws IOException {
    List<String> command =
        new ArrayList<>(
            List.of(Path.of(System.getProperty("java.home"), "bin", "java").toString()));
    command.addAll(JVM_OPTIONS);
    if (seed % 2 != 0) {
      command.add("-D" + NodeSettings.RELAY_PROPERTY + "=1");
    }
    command.addAll(
        List.of(
            "-cp",
            System.getProperty("java.class.path"),
            ChaosRank.class.getName(),
            stopFile.toString()));
    ProcessBuilder builder =
        new ProcessBuilder(network == null ? command : network.inside(command))
            .redirectErrorStream(true);
    builder
        .environment()
        .putAll(
            Map.of(
                "RANK",
                "" + rank,
                "WORLD_SIZE",
                "" + SIZE,
                "MUSTER_RENDEZVOUS",
                rendezvous.toString(),
                "MUSTER_JOINING",
                !joining ? "0" : random.nextBoolean() ? "1" : "auto",
                "MUSTER_GRACE_PERIOD",
                "1h",
                "MUSTER_FAILURE_TIMEOUT",
                FAILURE_TIMEOUT.toMillis() + "ms"));
    RankProcess rankProcess = new RankProcess();
    rankProcess.process = builder.start();
    latest[rank] = rankProcess;
    started.add(rankProcess.process);
    Thread.ofPlatform()
        .daemon()
        .start(
            () -> {
              try (BufferedReader reader = rankProcess.process.inputReader()) {
                reader.lines().forEach(text -> lines.add(new OutputLine(rankProcess, text)));
              } catch (IOException | UncheckedIOException killed) {
                // A kill can break the stream. The line without text reports that end too.
              }
              lines.add(new OutputLine(rankProcess, null));
            });
  }

  /**
   * Sends a member SIGTERM, and sometimes waits until it has left. Otherwise the kill hits it as it
   * leaves.
   */
  private void terminate(int rank) throws InterruptedException {
    latest[rank].killed = true;
    latest[rank].process.toHandle().destroy();
    faultCounts.merge("terminations", 1, Integer::sum);
    if (random.nextBoolean()) {
      require(latest[rank].process.waitFor(HANG_TIMEOUT), "a rank did not leave on SIGTERM");
    } else {
      Thread.sleep(random.nextInt(30));
    }
  }

  private void kill(int rank) throws InterruptedException {
    latest[rank].killed = true;
    latest[rank].process.toHandle().destroyForcibly();
    latest[rank].process.waitFor();
    faultCounts.merge(rank == 0 ? "kills of rank 0" : "kills of others", 1, Integer::sum);
    if (++kills % 50 == 0) {
      System.err.println(kills + " kills");
    }
  }

  private void signal(int rank, String name) throws Exception {
    require(
        new ProcessBuilder("sh", "-c", "kill -" + name + " " + latest[rank].process.pid())
                .start()
                .waitFor()
            == 0,
        "could not send " + name);
  }

  private void awaitFullGroup() throws InterruptedException {
    for (OutputLine line; (line = lines.poll()) != null; ) {
      onLine(line);
    }
    for (RankProcess rankProcess : latest) {
      rankProcess.inFullGroup = false;
    }
    awaitUntil(() -> Stream.of(latest).allMatch(rankProcess -> rankProcess.inFullGroup));
  }

  private void awaitUntil(BooleanSupplier condition) throws InterruptedException {
    long deadlineNs = System.nanoTime() + HANG_TIMEOUT.toNanos();
    while (!condition.getAsBoolean()) {
      OutputLine line = lines.poll(deadlineNs - System.nanoTime(), TimeUnit.NANOSECONDS);
      if (line == null || System.nanoTime() - deadlineNs > 0) {
        require(
            false,
            "a hang:\n"
                + Stream.of(latest)
                    .map(
                        rankProcess ->
                            "--- pid " + rankProcess.process.pid() + "\n" + rankProcess.output)
                    .collect(Collectors.joining("\n")));
      }
      onLine(line);
    }
  }

  private void onLine(OutputLine line) {
    RankProcess rankProcess = line.from;
    if (line.text == null) {
      require(rankProcess.killed, "a rank ended by itself:\n" + rankProcess.output);
      return;
    }
    rankProcess
        .output
        .append(line.text)
        .append('\n')
        .delete(0, Math.max(0, rankProcess.output.length() - 3000));
    require(
        !line.text.contains("Exception in thread")
            && (rankProcess.killed || !line.text.contains("SEVERE")),
        "a rank failed:\n" + rankProcess.output);
    require(
        !line.text.contains("could not be reached")
            || Stream.of(latest).anyMatch(each -> each.mayBeEvicted),
        "a rank was dropped as silent, though none was paused:\n" + rankProcess.output);
    require(
        rankProcess.mayBeEvicted || rankProcess.killed || !line.text.equals("evicted"),
        "a rank was evicted needlessly:\n" + rankProcess.output);
    String[] words = line.text.split(" ", -1);
    if (words[0].equals("step")) {
      long step = Long.parseLong(words[1]);
      require(
          digestsByStep.computeIfAbsent(step, _ -> words[2]).equals(words[2]),
          "the ranks have different digests at step " + step);
      lastStep = Math.max(lastStep, step);
      rankProcess.inFullGroup = words[3].equals("" + SIZE);
    } else if (words[0].equals("injected")) {
      rankProcess.hasInjected = true;
    } else if (words[0].equals("joining")) {
      rankProcess.joining = true;
    } else if (words[0].equals("evicted")
        || line.text.contains("starts over")
        || line.text.contains("Using TCP")) {
      rankProcess.inFullGroup = false;
      faultCounts.merge(
          words[0].equals("evicted")
              ? "evictions"
              : line.text.contains("TCP") ? "fallbacks to TCP" : "state transfers begun again",
          1,
          Integer::sum);
    }
  }

  private void checkLeaks() throws IOException {
    require(started.stream().noneMatch(Process::isAlive), "a process is left");
    try (Stream<Path> files = Files.list(Path.of("/dev/shm"))) {
      List<Path> left =
          files
              .filter(
                  path ->
                      started.stream()
                          .anyMatch(
                              process ->
                                  path.toString()
                                      .startsWith(
                                          ShmDirectory.folderPrefix() + process.pid() + "-")))
              .toList();
      require(left.isEmpty(), "shared memory is left: " + left);
    }
  }

  private void require(boolean condition, String violation) {
    if (!condition) {
      throw new AssertionError("Seed " + seed + ", after " + kills + " kills: " + violation);
    }
  }
}
