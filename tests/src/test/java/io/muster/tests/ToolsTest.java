package io.muster.tests;

import static io.muster.tests.Fixtures.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.memory.NativeLibrary;
import io.muster.spawn.Jvm;
import io.muster.testing.LocalRanks;
import io.muster.testing.RunningRanks;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** {@code muster status}, {@code doctor} and {@code run --trace}, and the parallel examples. */
class ToolsTest {
  @TempDir Path folder;

  /** Rank 2 stays away, rank 1 waits for it, and rank 0 waits for rank 1 in a subgroup. */
  static final class Stuck {
    public static void main(String[] args) throws InterruptedException {
      try (ProcessGroup world = ProcessGroup.connect()) {
        world.allReduce(Tensor.of(new float[3]), ReduceOp.SUM);
        System.out.println("running");
        switch (world.rank()) {
          case 0 -> world.subgroup(List.of(1, 0)).barrier();
          case 1 -> world.recv(Tensor.of(new int[1]), 2, 7);
          default -> Thread.sleep(Duration.ofMinutes(4));
        }
      }
    }
  }

  @Test
  void statusNamesTheStraggler() throws Exception {
    try (RunningRanks ranks =
        LocalRanks.start(3, options -> options.failureTimeout(Duration.ofMinutes(2)))) {
      String uri = ranks.rendezvous().toString();
      ranks.run(0, Stuck.class);
      eventually(
          "rank 0 has come",
          () ->
              Shell.muster(folder, 1, "status", "--rendezvous", uri)
                  .contains("Missing: ranks 1, 2"));
      ranks.run(1, Stuck.class);
      ranks.run(2, Stuck.class);
      IntStream.range(0, 3).forEach(rank -> ranks.awaitOutput(rank, "running"));
      eventually(
          "the wait is long",
          () ->
              Shell.muster(folder, 0, "status", "--rendezvous", uri)
                  .contains("straggler: rank 2\n"));
      assertThat(Shell.muster(folder, 0, "status", "--rendezvous", uri))
          .contains(
              "epoch 0: 3 of 3 slots filled",
              "rank 1 at 127.0.0.1, over shm",
              "now:  receive from rank 2 with tag 7",
              "last: allReduce(3 x FLOAT32, SUM) #0")
          .containsPattern("barrier\\(\\) #0 in subgroup \\[1, 0], waiting \\w+ for rank 1\n");

      ranks.pause(2);
      JsonObject job =
          JsonParser.parseString(Shell.muster(folder, 0, "status", "--json", "--rendezvous", uri))
              .getAsJsonObject();
      assertThat(job.get("members")).hasToString("[0,1,2]");
      assertThat(job.get("stragglers")).hasToString("[2]");
      assertThat(job.getAsJsonArray("ranks").asList())
          .map(rank -> rank.getAsJsonObject().get("answers").getAsBoolean())
          .containsExactly(true, true, false);
    }
  }

  @Test
  void statusSaysWhenNothingIsThere() throws Exception {
    assertThat(
            Shell.muster(
                folder, 1, "status", "--rendezvous", "tcp://127.0.0.1:" + Fixtures.freePort()))
        .contains("Nothing answers at")
        .doesNotContain("\tat ");
  }

  @Test
  void aRankWarnsIfItCannotLoadTheNativeKernels() throws Exception {
    Assumptions.assumeTrue(NativeLibrary.isLoaded(), "This build has no native kernels.");
    Path notAFolder = Files.createFile(folder.resolve("file"));
    try (Shell shell =
        new Shell(folder, Map.of(), Shell.MUSTER, "demo", "-J-Djava.io.tmpdir=" + notAFolder)) {
      assertThat(shell.finish(0))
          .contains(
              "WARNING: Reductions are slower", "let java.io.tmpdir name", "identical weights");
    }
  }

  @Test
  void doctorChecksEachThingAndGivesFixes() throws Exception {
    try (Shell shell =
        new Shell(folder, Map.of("JDK_JAVA_OPTIONS", ""), Shell.MUSTER, "doctor", "-n", "2")) {
      assertThat(shell.finish(0))
          .contains(" Java ", "ok    flags", "ok    shared memory", "ok    addresses", " GPU ")
          .contains(NativeLibrary.describe())
          .contains(Jvm.MODULE_PATH_OPTIONS);
    }
    Map<String, String> noFolder =
        Map.of("JAVA_TOOL_OPTIONS", "-Djava.io.tmpdir=" + folder.resolve("missing"));
    try (Shell shell = new Shell(folder, noFolder, Shell.MUSTER, "doctor", "-n", "2")) {
      assertThat(shell.finish(0))
          .contains("warn  kernels        loops in Java", "fix: let java.io.tmpdir name");
    }
    // An address that is reserved for documentation, and so is not this host's: binding fails.
    Map<String, String> bad =
        Map.of("MUSTER_BIND_ADDRESS", "203.0.113.7", "MUSTER_TIMEOUT", "soon");
    try (Shell shell = new Shell(folder, bad, Shell.MUSTER, "doctor", "-n", "4096")) {
      assertThat(shell.finish(1))
          .contains(
              "warn  shared memory",
              "--shm-size",
              "fail  variables      Cannot use MUSTER_TIMEOUT=soon",
              "fail  addresses",
              "fix: set MUSTER_BIND_ADDRESS");
    }
  }

  @Test
  void thePipelineSurvivesAReplacementWithTheSameWeightsAndItsTraceShowsThat() throws Exception {
    String example = "io.muster.examples.PipelineParallel";
    String calm = Shell.muster(folder, 0, "run", "-n", "4", example, "--no-kill");
    String output =
        Shell.muster(
            folder, 0, "run", "-n", "4", "--max-restarts", "1", "--trace", "trace.json", example);
    assertThat(output).contains("signal 9", "[rank 3] rejoined at step 50");
    List<String> weights = Shell.all("weights (\\w+)", calm + output);
    assertThat(weights).hasSize(8).containsOnly(weights.getFirst());
    List<Double> losses =
        Shell.all("loss ([.0-9]+)", output).stream().map(Double::valueOf).toList();
    assertThat(losses.getLast()).isLessThan(losses.getFirst() / 5);

    List<JsonObject> events =
        JsonParser.parseString(Files.readString(folder.resolve("trace.json")))
            .getAsJsonObject()
            .getAsJsonArray("traceEvents")
            .asList()
            .stream()
            .map(JsonElement::getAsJsonObject)
            .toList();
    assertThat(events)
        .filteredOn(event -> text(event, "name").equals("process_name"))
        .map(event -> text(event.getAsJsonObject("args"), "name"))
        .containsExactlyInAnyOrder("rank 0", "rank 1", "rank 2", "rank 3", "rank 3");
    assertThat(events)
        .map(event -> text(event, "name"))
        .contains(
            "allGather",
            "allReduce",
            "send",
            "recv",
            "resume",
            "recoverRanks",
            "epoch 1",
            "epoch 2");
    Map<String, BigDecimal> trackEnds = new HashMap<>();
    for (JsonObject event : events) {
      if (text(event, "ph").equals("X")) {
        BigDecimal start = event.get("ts").getAsBigDecimal();
        assertThat(start)
            .isGreaterThanOrEqualTo(trackEnds.getOrDefault(text(event, "tid"), BigDecimal.ZERO));
        trackEnds.put(text(event, "tid"), start.add(event.get("dur").getAsBigDecimal()));
      }
    }
  }

  private static String text(JsonObject object, String field) {
    return object.get(field).getAsString();
  }

  @Test
  void everyTaskIsDoneOnceWhileWorkersAreKilledAndReplaced() throws Exception {
    String example = "io.muster.examples.MasterWorker";
    BigInteger gaps =
        IntStream.range(0, 120)
            .mapToObj(BigInteger.TEN::pow)
            .map(power -> power.nextProbablePrime().subtract(power))
            .reduce(BigInteger.ZERO, BigInteger::add);
    assertThat(Shell.muster(folder, 0, "run", "-n", "4", "--max-restarts", "2", example))
        .contains("lost with task 30", "lost with task 70", "the gaps add up to " + gaps + "\n");
  }

  @Test
  void theExpertsExchangeUnevenLoads() throws Exception {
    String output =
        Shell.muster(folder, 0, "run", "-n", "4", "io.muster.examples.MixtureOfExperts");
    List<Long> loads =
        Stream.of(Shell.all("served \\[(.*)]", output).getFirst().split(", ", -1))
            .map(Long::valueOf)
            .toList();
    assertThat(output)
        .contains(loads.stream().mapToLong(load -> load).sum() + " tokens came back right");
    assertThat(loads.getFirst()).isGreaterThan(5 * loads.getLast());
  }
}
