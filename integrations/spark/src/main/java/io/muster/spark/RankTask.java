package io.muster.spark;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.MusterException;
import io.muster.core.RevokedException;
import io.muster.core.internal.Launchers;
import io.muster.core.internal.Threads;
import io.muster.spawn.LocalRendezvous;
import io.muster.transport.Addresses;
import io.muster.transport.PortRange;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Secret;
import java.io.Serializable;
import java.net.URI;
import java.time.Duration;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskKilledException;
import org.apache.spark.api.java.function.Function2;
import scala.Tuple2;
import scala.jdk.javaapi.CollectionConverters;
import scala.runtime.AbstractFunction1;

/**
 * One task of the barrier stage, and so one rank. Task 0 runs the rendezvous server, and Spark
 * tells the others where. Its one row is its rank and its result.
 */
final class RankTask<T, R>
    extends AbstractFunction1<
        scala.collection.Iterator<T>, scala.collection.Iterator<Tuple2<Integer, R>>>
    implements Serializable {
  /** The secret that the driver has made, for executors that have no {@code MUSTER_SECRET}. */
  private final String fallbackSecret;

  private final boolean driverEncrypts = Secret.fromEnvironment().encrypts();

  private final Function2<ProcessGroup, Iterator<T>, R> body;

  RankTask(String fallbackSecret, Function2<ProcessGroup, Iterator<T>, R> body) {
    this.fallbackSecret = fallbackSecret;
    this.body = body;
  }

  @Override
  public scala.collection.Iterator<Tuple2<Integer, R>> apply(scala.collection.Iterator<T> rows) {
    BarrierTaskContext task = BarrierTaskContext.get();
    Secret secret = secretOf(Secret.fromEnvironment(), fallbackSecret, driverEncrypts);
    try (LocalRendezvous hosted = task.partitionId() == 0 ? host(secret) : null;
        ProcessGroup group =
            connect(
                task, secret, task.allGather(hosted == null ? "" : hosted.uri().toString())[0])) {
      R result = run(group, CollectionConverters.asJava(rows));
      return CollectionConverters.asScala(List.of(new Tuple2<>(group.rank(), result)).iterator());
    }
  }

  /** The fallback has come over Spark's network, and so cannot serve for encryption. */
  static Secret secretOf(Secret given, String fallback, boolean driverEncrypts) {
    boolean hasText = !given.reveal().isEmpty();
    if ((driverEncrypts || given.encrypts()) && !(given.encrypts() && hasText)) {
      throw new MusterException(
          "To encrypt, the executors need both MUSTER_ENCRYPT=1 and MUSTER_SECRET. Set them with spark.executorEnv.");
    }
    return hasText ? given : given.with(fallback);
  }

  private R run(ProcessGroup group, Iterator<T> rows) {
    try {
      return body.call(group, rows);
    } catch (RevokedException e) {
      throw e;
    } catch (Exception e) {
      // Spark reports whichever task it hears of first, so revoke the group: the other ranks then
      // fail with this cause too.
      MusterException failure = new MusterException("Rank " + group.rank() + " failed: " + e, e);
      try {
        group.revoke(String.valueOf(failure.getMessage()));
      } catch (RuntimeException revokeFailure) {
        failure.addSuppressed(revokeFailure);
      }
      throw failure;
    }
  }

  /**
   * Starts the server at the address of this executor's block manager, which the others can reach,
   * unless the user has chosen an address.
   */
  private static LocalRendezvous host(Secret secret) {
    String chosen = System.getenv().getOrDefault("MUSTER_BIND_ADDRESS", "").strip();
    String host =
        chosen.isEmpty()
            ? SparkEnv.get().blockManager().blockManagerId().host()
            : Addresses.literal(Addresses.named(chosen));
    String ports = System.getenv().getOrDefault("MUSTER_PORT_RANGE", "");
    return new LocalRendezvous(
        URI.create("tcp://" + Sockets.format(host, 0)),
        ports.isBlank() ? PortRange.ANY : PortRange.parse(ports),
        secret);
  }

  private static ProcessGroup connect(BarrierTaskContext task, Secret secret, String rendezvous) {
    Map<String, String> variables = new HashMap<>(System.getenv());
    variables.put("RANK", "" + task.partitionId());
    variables.put("WORLD_SIZE", "" + task.numPartitions());
    variables.put("MUSTER_RENDEZVOUS", rendezvous);
    variables.put(Secret.VARIABLE, secret.reveal());
    // Spark gives up the whole stage when a task fails, so a result without a rank is never wanted.
    variables.put("MUSTER_ON_FAILURE", "throw");
    variables.remove("MUSTER_JOINING");
    variables.put(Launchers.OWN_LAUNCHER_VARIABLE, "1");
    return connectUnlessKilled(task, GroupOptions.fromEnvironment(variables));
  }

  /**
   * A task that waited for a lost executor's rank would keep its slot from the stage's next
   * attempt.
   */
  private static ProcessGroup connectUnlessKilled(BarrierTaskContext task, GroupOptions options) {
    CompletableFuture<ProcessGroup> group =
        CompletableFuture.supplyAsync(
            () -> ProcessGroup.connect(options),
            connect -> Threads.daemon("connect", connect).start());
    while (!group.isDone()) {
      if (task.isInterrupted()) {
        var _ = group.thenAccept(ProcessGroup::close);
        throw new TaskKilledException("The stage has failed while this rank was connecting.");
      }
      Threads.pause(Duration.ofMillis(10));
    }
    return group.join();
  }
}
