package io.muster.group.runtime;

import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.elastic.LossPolicy;
import io.muster.group.Node;
import io.muster.group.NodeSettings;
import io.muster.group.collective.CollectiveOp;
import io.muster.group.membership.EntryMode;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * Runs one recovery in memory: three ranks, of which one dies in an all-reduce. A real recovery
 * takes a few milliseconds, but loading and linking its code takes a hundred. This pays that cost
 * while the ranks are still waiting at the rendezvous.
 */
final class RecoveryWarmUp {
  private static final int SIZE = 3;
  private static final int MAX_CYCLES = 100;
  private static final long TIMEOUT_NS = TimeUnit.SECONDS.toNanos(1);

  private RecoveryWarmUp() {}

  /** Runs it, and returns the survivors' outcome. */
  static Outcome run() {
    InMemoryNetworks networks = new InMemoryNetworks(SIZE);
    List<Node> nodes = new ArrayList<>();
    for (int rank = 0; rank < SIZE; rank++) {
      NodeSettings settings =
          new NodeSettings(
              rank, SIZE, EntryMode.FOUNDER, TIMEOUT_NS, TIMEOUT_NS, LossPolicy.CONTINUE);
      nodes.add(new Node(networks.of(rank), () -> 0, _ -> {}, settings));
      nodes.getLast().onFounded(networks.addresses());
    }
    networks.exchangeHeartbeats(0);
    List<Node> survivors = nodes.subList(0, SIZE - 1);
    List<CollectiveOp> calls = survivors.stream().map(RecoveryWarmUp::startAllReduce).toList();
    networks.crash(SIZE - 1, 0);
    for (int i = 0; i < MAX_CYCLES && !calls.stream().allMatch(CollectiveOp::isDone); i++) {
      for (Node survivor : survivors) {
        var _ = survivor.doWork() + survivor.tick();
      }
    }
    nodes.forEach(node -> node.abort(new IllegalStateException("The warm-up is over.")));
    networks.close();
    return calls.getFirst().result();
  }

  private static CollectiveOp startAllReduce(Node node) {
    Memory data = new HostMemory(MemorySegment.ofArray(new int[1]));
    Signature signature =
        Signature.whole(Signature.Kind.ALL_REDUCE, DType.INT32, 1, ReduceOp.SUM, Signature.NO_ROOT);
    CollectiveOp call = new CollectiveOp().set(signature, data, data);
    node.group().submit(call);
    return call;
  }
}
