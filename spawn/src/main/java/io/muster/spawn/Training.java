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
import java.util.List;
import java.util.Map;

/** A short job of two ranks on loopback, from which the {@link StartupCache} learns its classes. */
final class Training {
  private Training() {}

  public static void main(String[] args) {
    for (Transport transport : List.of(Transport.AUTO, Transport.TCP)) {
      try (LocalRendezvous rendezvous = new LocalRendezvous(Secret.fromEnvironment())) {
        Map<String, String> variables =
            Map.of(
                "WORLD_SIZE", "2", "RANK", "0", "MUSTER_RENDEZVOUS", rendezvous.uri().toString());
        GroupOptions first =
            GroupOptions.fromEnvironment(variables).toBuilder().transport(transport).build();
        Thread second = Threads.daemon("training", () -> run(first.toBuilder().rank(1).build()));
        second.start();
        run(first);
        Threads.join(second);
      }
    }
  }

  private static void run(GroupOptions options) {
    try (ProcessGroup group = ProcessGroup.connect(options)) {
      int peer = 1 - group.rank();
      for (int count : new int[] {2, 1 << 16}) {
        try (Tensor data = Tensor.allocate(DType.FLOAT32, count)) {
          group.allReduce(data, ReduceOp.SUM);
          group.broadcast(data, 0);
          group
              .batch(List.of(P2pOp.send(data, peer), P2pOp.recv(Tensor.of(new float[count]), peer)))
              .forEach(Work::await);
        }
      }
    }
  }
}
