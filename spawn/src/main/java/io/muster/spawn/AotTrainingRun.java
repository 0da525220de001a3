package io.muster.spawn;

import io.muster.GroupOptions;
import io.muster.P2pOp;
import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.core.internal.Threads;
import io.muster.transport.wire.Secret;
import java.io.IOException;
import java.util.List;
import java.util.Map;

/**
 * The training run of the {@link StartupCache}: short jobs on loopback, from which the JVM learns
 * which classes to load and which methods to compile early. Ranks 0 and 1 are threads.
 */
final class AotTrainingRun {
  /**
   * How often each call is made: enough for the JIT compiler to compile every method that it runs.
   */
  private static final int ITERATIONS = 100;

  /** The tensors' numbers of elements, one for each kind of algorithm. */
  private static final int[] COUNTS = {2, 1 << 12, 1 << 17};

  private static final String VICTIM = "victim";

  private AotTrainingRun() {}

  public static void main(String[] args) throws IOException {
    if (List.of(args).contains(VICTIM)) {
      ProcessGroup.connect().barrier();
      Runtime.getRuntime().halt(1);
    }
    runJob(Transport.AUTO, true);
    runJob(Transport.TCP, false);
  }

  /**
   * Runs one job. A victim is a third rank in a process that dies, so that the cache covers a
   * recovery too.
   */
  private static void runJob(Transport transport, boolean withVictim) throws IOException {
    try (LocalRendezvous rendezvous = new LocalRendezvous(Secret.fromEnvironment())) {
      Map<String, String> variables =
          Map.of(
              "WORLD_SIZE",
              withVictim ? "3" : "2",
              "RANK",
              withVictim ? "2" : "0",
              "MUSTER_TIMEOUT",
              "30s",
              "MUSTER_RENDEZVOUS",
              rendezvous.uri().toString());
      if (withVictim) {
        startVictim(variables);
      }
      GroupOptions first =
          GroupOptions.fromEnvironment(variables).toBuilder().rank(0).transport(transport).build();
      Thread second = Threads.daemon("training", () -> runRank(first.toBuilder().rank(1).build()));
      second.start();
      runRank(first);
      Threads.join(second);
    }
  }

  private static void startVictim(Map<String, String> variables) throws IOException {
    String main = AotTrainingRun.class.getName();
    ProcessBuilder builder =
        new ProcessBuilder(
            Jvm.join(Jvm.OPTIONS, List.of(), Jvm.classPath(), main, List.of(VICTIM)));
    builder.environment().putAll(variables);
    RankProcess victim =
        new RankProcess(2, VICTIM, builder.start(), true, new JobOutput(System.out, System.err));
    var _ = victim.process().onExit().thenRun(victim::describeExit);
  }

  private static void runRank(GroupOptions options) {
    try (ProcessGroup group = ProcessGroup.connect(options)) {
      group.barrier();
      for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        for (int count : COUNTS) {
          makeCalls(group, count);
        }
      }
    }
  }

  private static void makeCalls(ProcessGroup group, int count) {
    int peer = 1 - group.rank();
    Tensor array = Tensor.of(new float[count]);
    try (Tensor data = Tensor.allocate(DType.FLOAT32, count);
        Tensor halves = Tensor.allocate(DType.BFLOAT16, count);
        Tensor gathered = Tensor.allocate(DType.FLOAT32, (long) count * group.size())) {
      for (Tensor each : List.of(data, halves, array)) {
        group.allReduce(each, ReduceOp.SUM);
      }
      group.allGather(data, gathered);
      group.broadcast(data, 0);
      group.batch(List.of(P2pOp.send(data, peer), P2pOp.recv(array, peer))).forEach(Work::await);
      group.barrier();
    }
  }
}
