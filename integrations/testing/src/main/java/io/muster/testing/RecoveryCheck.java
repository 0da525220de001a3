package io.muster.testing;

import io.muster.core.MusterException;
import io.muster.spawn.Job;
import io.muster.spawn.JobOutput;
import io.muster.spawn.Jvm;
import io.muster.spawn.LaunchSpec;
import io.muster.spawn.LocalRendezvous;
import io.muster.spawn.RankProcess;
import io.muster.spawn.Supervisor;
import io.muster.testing.internal.KillPoint;
import io.muster.transport.wire.Secret;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.function.BiPredicate;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** Runs a program once undisturbed and once with kills, for {@link LocalRanks#checkRecovery}. */
record RecoveryCheck(int size, long seed, String resultPrefix, Class<?> main, List<String> args) {
  private static final int MAX_KILLS = 3;

  /** The lines that a job has printed, each after its rank, and what became of its processes. */
  private record Run(List<String> lines, List<String> deaths) {
    Stream<String> after(String prefix) {
      return lines.stream()
          .map(line -> line.substring(line.indexOf("] ") + 2))
          .filter(line -> line.startsWith(prefix));
    }
  }

  void check(BiPredicate<String, String> agree) {
    Run calm = run(new long[size], "The undisturbed run");
    List<String> expected = calm.after(resultPrefix).distinct().toList();
    long operations =
        calm.after(KillPoint.COUNT_LINE)
            .mapToLong(line -> Long.parseLong(line.substring(KillPoint.COUNT_LINE.length())))
            .min()
            .orElse(0);
    if (expected.isEmpty() || operations < 10 * MAX_KILLS) {
      throw new AssertionError(
          expected.isEmpty()
              ? "No rank printed a line that starts with \"" + resultPrefix + "\"."
              : "A rank made only "
                  + operations
                  + " operations, which is too few to kill it among them. Run more steps.");
    }

    long[] points = killPoints(operations);
    String what =
        "With seed %d, the run with kills at the operations %s"
            .formatted(seed, Arrays.toString(points));
    Run disturbed = run(points, what);
    List<String> found = disturbed.after(resultPrefix).distinct().toList();
    if (disturbed.deaths.isEmpty()) {
      throw new AssertionError(
          what
              + " never got that far. The program must make about as many operations in each run,"
              + " and must not resume from a checkpoint of the first.");
    }
    boolean allFound =
        expected.stream().allMatch(one -> found.stream().anyMatch(other -> agree.test(one, other)));
    boolean allExpected =
        found.stream().allMatch(other -> expected.stream().anyMatch(one -> agree.test(one, other)));
    if (!allFound || !allExpected) {
      throw new AssertionError(
          "%s printed %s, but the undisturbed run %s. %s"
              .formatted(what, found, expected, String.join(" ", disturbed.deaths)));
    }
  }

  /**
   * Kills different ranks, never all, each in a stretch of the run of its own, so that one recovery
   * is over before the next kill.
   */
  private long[] killPoints(long operations) {
    Random random = new Random(new SplittableRandom(seed).nextLong());
    List<Integer> victims = new ArrayList<>(IntStream.range(0, size).boxed().toList());
    Collections.shuffle(victims, random);
    int kills = Math.min(MAX_KILLS, size - 1);
    long stretch = operations / (2 * kills + 1);
    long[] points = new long[size];
    for (int kill = 0; kill < kills; kill++) {
      points[victims.get(kill)] = 1 + (2 * kill + 1) * stretch + random.nextLong(stretch);
    }
    return points;
  }

  private Run run(long[] points, String what) {
    ByteArrayOutputStream output = new ByteArrayOutputStream();
    List<String> deaths = new ArrayList<>();
    List<String> options =
        List.of("-ea", "-Dmuster.internal.operationHook=" + KillPoint.class.getName());
    Map<String, String> environment =
        Map.of(
            KillPoint.VARIABLE,
            LongStream.of(points).mapToObj(Long::toString).collect(Collectors.joining(",")));
    int kills = (int) LongStream.of(points).filter(point -> point > 0).count();
    JobOutput streams = new JobOutput(output, System.err);
    try (LocalRendezvous rendezvous = new LocalRendezvous(Secret.fromEnvironment());
        Job job = new Job(streams, Duration.ZERO)) {
      List<String> command = Jvm.command(options, ClassPaths.of(main), main.getName(), args);
      LaunchSpec launch =
          new LaunchSpec(command, LaunchSpec.Slots.all(size), rendezvous.uri(), environment, true);
      Consumer<String> onDeath =
          death -> {
            deaths.add(death);
            // Unless it was a kill, the others may wait for this rank for ever.
            if (death.contains("with status")) {
              job.stop();
            }
          };
      RankProcess failed =
          new Supervisor(job, launch, rendezvous, kills, kills == 0, onDeath).run().orElse(null);
      if (failed != null) {
        throw new AssertionError(
            "%s failed: %s%n%s".formatted(what, String.join(" ", deaths), failed.lastErrors()));
      }
    } catch (IOException e) {
      throw RankLaunches.cannotStart(e);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new MusterException("Interrupted; the ranks were stopped.", e);
    }
    return new Run(output.toString(StandardCharsets.UTF_8).lines().toList(), deaths);
  }
}
