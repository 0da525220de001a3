package io.muster.tests.soak;

import io.muster.transport.link.SharedMemory;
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
 * Kills, pauses and replaces real processes at random, under checked collectives of every kind.
 * Usage: {@code [KILLS [SEED]]}.
 */
public final class Chaos {
  private static final int SIZE = 5;
  private static final Duration FAILURE_TIMEOUT = Duration.ofSeconds(2);
  private static final Duration HANG = Duration.ofSeconds(90);

  /** A quick start matters more here than a quick reduce. */
  private static final List<String> JVM =
      List.of(
          "--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED",
          "--enable-native-access=ALL-UNNAMED",
          "-XX:TieredStopAtLevel=1",
          "-XX:+UseSerialGC",
          "-Xmx256m");

  private record Line(Life from, String text) {}

  private static final class Life {
    Process process;
    boolean killed;
    boolean inFullGroup;
    boolean joining;

    final StringBuilder output = new StringBuilder();
  }

  private final long seed;
  private final Random random;
  private final Life[] lives = new Life[SIZE];
  private final List<Process> all = new ArrayList<>();
  private final BlockingQueue<Line> lines = new LinkedBlockingQueue<>();
  private final Map<Long, String> digests = new HashMap<>();
  private final Map<String, Integer> tally = new TreeMap<>();

  private Path stop;
  private URI rendezvous;
  private long lastStep;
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
    stop = folder.resolve("stop");
    rendezvous = folder.resolve("meet").toUri(); // A rank hosts it, and so it dies too.
    try {
      for (int rank = 0; rank < SIZE; rank++) {
        start(rank, false);
      }
      awaitFullGroup();
      while (kills < wantedKills) {
        strike(wantedKills - kills);
        awaitFullGroup();
      }
      Files.createFile(stop);
      for (Life life : lives) {
        require(
            life.process.waitFor(HANG) && life.process.exitValue() == 0,
            "a rank did not end well:\n" + life.output);
      }
      checkLeaks();
      return "Seed %d: %d kills in %d steps, no wrong result, hang or leak. %s"
          .formatted(seed, kills, lastStep, tally);
    } finally {
      all.forEach(Process::destroyForcibly);
      for (Path path : List.of(stop, Path.of(rendezvous), folder)) {
        Files.deleteIfExists(path);
      }
    }
  }

  /** Strikes at most three ranks, so that some rank always has the state. */
  private void strike(int killsLeft) throws Exception {
    List<Integer> victims = new ArrayList<>(IntStream.range(0, SIZE).boxed().toList());
    Collections.shuffle(victims, random);
    int paused = random.nextInt(10) == 0 ? victims.removeLast() : -1;
    victims = victims.subList(0, Math.min(killsLeft, 1 + random.nextInt(paused < 0 ? 3 : 1)));
    Thread.sleep(random.nextInt(40));
    if (paused >= 0) {
      signal(paused, "STOP");
    }
    for (int victim : victims) {
      kill(victim);
      Thread.sleep(random.nextInt(25)); // About as long as a recovery takes.
    }
    if (paused >= 0) {
      Thread.sleep(
          random.nextBoolean()
              ? FAILURE_TIMEOUT.dividedBy(8)
              : FAILURE_TIMEOUT.multipliedBy(3).dividedBy(2));
      signal(paused, "CONT");
      tally.merge("pauses", 1, Integer::sum);
    }
    for (int victim : victims) {
      start(victim, true);
    }
    if (killsLeft > victims.size() && random.nextInt(5) == 0) {
      Life joiner = lives[victims.getFirst()];
      awaitUntil(() -> joiner.joining);
      Thread.sleep(random.nextInt(300));
      kill(victims.getFirst());
      start(victims.getFirst(), true);
      tally.merge("kills around an admission", 1, Integer::sum);
    }
  }

  private void start(int rank, boolean joining) throws IOException {
    List<String> command =
        new ArrayList<>(
            List.of(Path.of(System.getProperty("java.home"), "bin", "java").toString()));
    command.addAll(JVM);
    command.addAll(
        List.of(
            "-cp",
            System.getProperty("java.class.path"),
            ChaosRank.class.getName(),
            stop.toString()));
    ProcessBuilder builder = new ProcessBuilder(command).redirectErrorStream(true);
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
                joining ? "1" : "0",
                "MUSTER_FAILURE_TIMEOUT",
                FAILURE_TIMEOUT.toMillis() + "ms"));
    Life life = new Life();
    life.process = builder.start();
    lives[rank] = life;
    all.add(life.process);
    Thread.ofPlatform()
        .daemon()
        .start(
            () -> {
              try (BufferedReader reader = life.process.inputReader()) {
                reader.lines().forEach(text -> lines.add(new Line(life, text)));
              } catch (IOException | UncheckedIOException killed) {
                // Its end is noted below.
              }
              lines.add(new Line(life, null));
            });
  }

  private void kill(int rank) throws InterruptedException {
    lives[rank].killed = true;
    lives[rank].process.toHandle().destroyForcibly();
    lives[rank].process.waitFor();
    tally.merge(rank == 0 ? "kills of rank 0" : "kills of others", 1, Integer::sum);
    if (++kills % 50 == 0) {
      System.err.println(kills + " kills");
    }
  }

  private void signal(int rank, String name) throws Exception {
    require(
        new ProcessBuilder("sh", "-c", "kill -" + name + " " + lives[rank].process.pid())
                .start()
                .waitFor()
            == 0,
        "could not send " + name);
  }

  private void awaitFullGroup() throws InterruptedException {
    for (Line line; (line = lines.poll()) != null; ) {
      onLine(line);
    }
    for (Life life : lives) {
      life.inFullGroup = false;
    }
    awaitUntil(() -> Stream.of(lives).allMatch(life -> life.inFullGroup));
  }

  private void awaitUntil(BooleanSupplier condition) throws InterruptedException {
    long deadlineNs = System.nanoTime() + HANG.toNanos();
    while (!condition.getAsBoolean()) {
      Line line = lines.poll(deadlineNs - System.nanoTime(), TimeUnit.NANOSECONDS);
      if (line == null || System.nanoTime() - deadlineNs > 0) {
        require(
            false,
            "a hang:\n"
                + Stream.of(lives)
                    .map(life -> "--- pid " + life.process.pid() + "\n" + life.output)
                    .collect(Collectors.joining("\n")));
      }
      onLine(line);
    }
  }

  private void onLine(Line line) {
    Life life = line.from;
    if (line.text == null) {
      require(life.killed, "a rank ended by itself:\n" + life.output);
      return;
    }
    life.output.append(line.text).append('\n').delete(0, Math.max(0, life.output.length() - 3000));
    require(
        !line.text.contains("Exception in thread") && !line.text.contains("SEVERE"),
        "a rank failed:\n" + life.output);
    String[] words = line.text.split(" ", -1);
    if (words[0].equals("step")) {
      long step = Long.parseLong(words[1]);
      require(
          digests.computeIfAbsent(step, _ -> words[2]).equals(words[2]),
          "two histories at step " + step);
      lastStep = Math.max(lastStep, step);
      life.inFullGroup = words[3].equals("" + SIZE);
    } else if (words[0].equals("joining")) {
      life.joining = true;
    } else if (words[0].equals("evicted")
        || line.text.contains("starts over")
        || line.text.contains("Using TCP")) {
      life.inFullGroup = false;
      tally.merge(
          words[0].equals("evicted")
              ? "evictions"
              : line.text.contains("TCP") ? "fallbacks to TCP" : "state transfers begun again",
          1,
          Integer::sum);
    }
  }

  private void checkLeaks() throws IOException {
    require(all.stream().noneMatch(Process::isAlive), "a process is left");
    try (Stream<Path> files = Files.list(Path.of("/dev/shm"))) {
      List<Path> left =
          files
              .filter(
                  path ->
                      all.stream()
                          .anyMatch(
                              process ->
                                  path.toString()
                                      .startsWith(
                                          SharedMemory.folderPrefix() + process.pid() + "-")))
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
