package io.muster.testing;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.MusterException;
import io.muster.core.RankFailedException;
import io.muster.spawn.Job;
import io.muster.spawn.LaunchSpec;
import io.muster.spawn.LocalRendezvous;
import io.muster.spawn.RankProcess;
import io.muster.spawn.Supervisor;
import io.muster.transport.wire.Secret;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiPredicate;
import java.util.function.Consumer;

/**
 * Runs a group on this host, and waits for it. The first rank to fail stops the others, and its
 * failure is thrown. Each call has a loopback rendezvous of its own, so tests may run in parallel.
 */
public final class LocalRanks {
  /** What each rank does. */
  @FunctionalInterface
  public interface Body {
    /** Runs one rank. The group is closed afterwards. */
    void run(ProcessGroup group) throws Exception;
  }

  private LocalRanks() {}

  /** Runs {@code size} ranks on threads of this JVM, and rethrows the first failure as it is. */
  public static void threads(int size, Body body) {
    threads(size, _ -> {}, body);
  }

  /** Runs ranks on threads, after letting {@code options} change each one's options. */
  public static void threads(int size, Consumer<GroupOptions.Builder> options, Body body) {
    new ThreadRanks(checked(size), options, body).run();
  }

  /**
   * Runs {@code size} JVMs with this one's class path. The main class calls {@link
   * ProcessGroup#connect()}.
   *
   * @throws RankFailedException naming the first rank to fail, with the end of its standard error
   */
  public static void processes(int size, Class<?> mainClass, String... args) {
    processes(size, Map.of(), mainClass, args);
  }

  /** Runs JVMs that have further environment variables, such as {@code MUSTER_TRANSPORT}. */
  public static void processes(
      int size, Map<String, String> environment, Class<?> mainClass, String... args) {
    Map<String, String> all = new HashMap<>(System.getenv());
    all.putAll(environment);
    try (LocalRendezvous rendezvous = new LocalRendezvous(Secret.from(all));
        Job job = new Job()) {
      LaunchSpec launch =
          RankLaunches.spec(checked(size), rendezvous.uri(), environment, mainClass, args);
      RankProcess failed =
          new Supervisor(job, launch, rendezvous, 0, true, _ -> {}).run().orElse(null);
      if (failed != null) {
        throw RankLaunches.failureOf(failed);
      }
    } catch (IOException e) {
      throw RankLaunches.cannotStart(e);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new MusterException("Interrupted; the ranks were stopped.", e);
    }
  }

  /**
   * Prepares a group of processes that the test starts, kills, pauses and replaces itself.
   *
   * @param options sets the transport, the secret, the timeouts, the grace period and the failure
   *     policy of every rank
   */
  public static RunningRanks start(int size, Consumer<GroupOptions.Builder> options) {
    return new RunningRanks(size, options);
  }

  /** Prepares a group of processes with the default options. */
  public static RunningRanks start(int size) {
    return start(size, _ -> {});
  }

  /**
   * Checks a program's recovery. It runs {@code size} JVMs once undisturbed, and once while up to
   * three of them are killed and replaced, at operations that the seed picks. Both runs must print
   * the same lines that start with {@code resultPrefix}.
   *
   * @throws AssertionError if they do not, or if a rank fails by itself
   */
  public static void checkRecovery(
      int size, long seed, String resultPrefix, Class<?> mainClass, String... args) {
    checkRecovery(size, seed, resultPrefix, String::equals, mainClass, args);
  }

  /**
   * Checks the recovery of a program whose results may differ a little, by a test of a line of the
   * undisturbed run and one of the other.
   */
  public static void checkRecovery(
      int size,
      long seed,
      String resultPrefix,
      BiPredicate<String, String> agree,
      Class<?> mainClass,
      String... args) {
    if (checked(size) < 2) {
      throw new IllegalArgumentException(
          "A job of one rank has no survivor. Give a size of 2 or more.");
    }
    new RecoveryCheck(size, seed, resultPrefix, mainClass, List.of(args)).check(agree);
  }

  private static int checked(int size) {
    GroupOptions.builder().size(size);
    return size;
  }
}
