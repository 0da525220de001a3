package io.muster.tests.sim;

import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.EvictedException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.Outcome;
import io.muster.core.RevokedException;
import io.muster.core.internal.Operation;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.group.GroupOperations;
import io.muster.group.collective.AdmitOp;
import io.muster.group.collective.ByteExchange;
import io.muster.group.collective.CollectiveOp;
import io.muster.group.collective.DynamicAllToAll;
import io.muster.group.collective.ValuedCollective;
import io.muster.p2p.Transfer;
import io.muster.tests.Exercise;
import java.lang.foreign.MemorySegment;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.SortedMap;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.function.Predicate;

/** Makes one process's calls in one group, and checks each as it ends. */
final class Caller {
  /** A call under way, and what to check once it has ended. */
  record Pending(Operation<?> operation, Runnable check) {}

  /**
   * The name of the elastic subgroup, whose sequence numbers start again when it takes a rank back.
   */
  static final String ELASTIC = "elastic";

  /** Null for the root group. */
  private final GroupOperations subgroup;

  private final World world;
  private final SimProcess process;
  private final String name;

  Caller(World world, SimProcess process, GroupOperations subgroup, String name) {
    this.world = world;
    this.process = process;
    this.subgroup = subgroup;
    this.name = name;
  }

  GroupOperations operations() {
    return subgroup != null ? subgroup : process.node.group();
  }

  boolean isChosen(Step step) {
    List<Integer> active = operations().view().active();
    return active.get(step.choice() % active.size()) == operations().rank();
  }

  private static Memory memory(int[] values) {
    return new HostMemory(MemorySegment.ofArray(values));
  }

  static CollectiveOp collective(Signature signature, int[] in, int[] out) {
    Memory input = memory(in);
    return new CollectiveOp().set(signature, input, in == out ? input : memory(out));
  }

  Pending any(Step step, String label) {
    return run(
        Exercise.random(new Random(step.choice()), operations().view().size(), step.count()),
        step,
        label);
  }

  Pending run(Exercise exercise, Step step, String label) {
    int rank = operations().rank();
    int[] in = exercise.input(rank);
    boolean apart = exercise.kind() == Signature.Kind.ALL_REDUCE && !step.inPlace();
    int[] out = apart ? new int[in.length] : exercise.output(rank, in);
    Function<Outcome, int[]> expected = outcome -> exercise.expected(rank, outcome.contributors());
    if (in.length < 1000 || out.length == 0 || world.oneIn(3)) {
      return call(collective(exercise.signature(rank), in, out), label, in, out, expected);
    }
    Memory input = offHeap(in);
    Memory output = in == out ? input : offHeap(out);
    Pending pending =
        call(
            new CollectiveOp().set(exercise.signature(rank), input, output),
            label,
            in,
            out,
            expected);
    // The program reuses its memory at once, so a peer that still reads it gets garbage.
    Runnable copyBackAndOverwrite =
        () -> {
          MemorySegment.ofArray(in).copyFrom(input.segment());
          MemorySegment.ofArray(out).copyFrom(output.segment());
          input.segment().fill((byte) 0x5a);
          output.segment().fill((byte) 0x5a);
        };
    if (pending.operation.isDone()) {
      copyBackAndOverwrite.run();
    } else {
      pending.operation.whenDone(copyBackAndOverwrite);
    }
    return pending;
  }

  /**
   * Returns a copy that peers can read: in the shared heap, as from {@code allocate}, or else
   * through the kernel.
   */
  private Memory offHeap(int[] values) {
    HostMemory block =
        values.length > 0 && world.oneIn(2)
            ? process.network.sharedHeap().allocate(4L * values.length)
            : null;
    if (block == null) {
      return new HostMemory(world.toNative(values));
    }
    block.segment().copyFrom(MemorySegment.ofArray(values));
    return block.slice(0, 4L * values.length);
  }

  Pending call(CollectiveOp collective, String label) {
    return call(collective, label, new int[0], new int[0], _ -> new int[0]);
  }

  /**
   * Starts a collective.
   *
   * @param label the same on all ranks for one call, or null if only its sequence number says that
   */
  Pending call(
      CollectiveOp collective,
      String label,
      int[] in,
      int[] out,
      Function<Outcome, int[]> expected) {
    int[] before = in.clone();
    Pending pending = submit(collective, collective, label);
    return new Pending(
        collective,
        () -> {
          boolean succeeded = collective.failure() == null;
          Checker.require(
              !succeeded || Arrays.equals(out, expected.apply(collective.result())),
              process + " got a wrong result from " + collective);
          Checker.require(
              (succeeded && in == out) || Arrays.equals(in, before),
              process + " lost its input to " + collective);
          int[] after = out.clone();
          world.checker.atEnd(
              () ->
                  Checker.require(
                      Arrays.equals(out, after),
                      process + "'s buffer was written after " + collective));
          pending.check.run();
        });
  }

  Pending bytes(Step step, String label) {
    IntFunction<byte[]> of =
        rank ->
            ("rank " + rank).repeat(step.count() * (rank % 3) / 8).getBytes(StandardCharsets.UTF_8);
    if (step.choice() % 3 == 0) {
      return dynamicAllToAll(step, label);
    }
    int root = step.choice() % operations().view().size();
    if (step.inPlace()) {
      ValuedCollective<SortedMap<Integer, byte[]>> all =
          ByteExchange.allGather(of.apply(operations().rank()), operations().view().size());
      return exchange(
          all,
          label,
          got ->
              List.copyOf(got.keySet()).equals(collectiveOf(all).result().contributors())
                  && got.keySet().stream()
                      .allMatch(rank -> Arrays.equals(got.get(rank), of.apply(rank))));
    }
    return exchange(
        ByteExchange.broadcast(root == operations().rank() ? of.apply(root) : null, root),
        label,
        got -> Arrays.equals(got, of.apply(root)));
  }

  private Pending dynamicAllToAll(Step step, String label) {
    int rank = operations().rank();
    Exercise exercise =
        new Exercise(
            Signature.Kind.UNEVEN_ALL_TO_ALL,
            operations().view().size(),
            step.count(),
            true,
            Signature.NO_ROOT,
            step.choice() % 1000);
    return exchange(
        DynamicAllToAll.of(
            DType.INT32, memory(exercise.input(rank)), exercise.signature(rank).input()),
        label,
        got -> {
          try (got) {
            return Arrays.equals(
                exercise.laidOut(got, rank), exercise.expected(rank, got.outcome().contributors()));
          }
        });
  }

  private static CollectiveOp collectiveOf(ValuedCollective<?> exchange) {
    return (CollectiveOp) ValuedCollective.unwrap(exchange);
  }

  private <T> Pending exchange(ValuedCollective<T> exchange, String label, Predicate<T> isRight) {
    Pending pending = submit(exchange, collectiveOf(exchange), label);
    return new Pending(
        exchange,
        () -> {
          Checker.require(
              exchange.failure() != null || isRight.test(exchange.result()),
              process + " got wrong bytes from " + exchange);
          pending.check.run();
        });
  }

  private Pending submit(Operation<?> operation, CollectiveOp collective, String label) {
    int endedCalls = world.checker.endedCalls();
    operations().submit(operation);
    world.log(process, name + " " + label + " calls " + collective);
    return new Pending(
        operation,
        () -> {
          RuntimeException failure = collective.failure();
          if (failure instanceof EvictedException) {
            throw failure;
          }
          // Concurrent revocations of a group and its parent may reach a rank in either order.
          String summary =
              failure instanceof RevokedException
                  ? "revoked"
                  : (failure != null
                          ? failure
                          : collective.result()
                              + " admitted "
                              + (collective instanceof AdmitOp admit
                                  ? admit.admitted()
                                  : List.of()))
                      + " "
                      + operations().view();
          world.log(process, name + " #" + collective.sequence() + " " + summary);
          world.checker.count(
              failure instanceof RevokedException
                  ? "revoked collectives"
                  : subgroup == null ? "collectives" : "subgroup collectives");
          if (collective.sequence() >= 0 && !name.equals(ELASTIC)) {
            world.checker.onEnded(process, name + " #" + collective.sequence(), summary);
          }
          if (label != null) {
            world.checker.onEnded(process, name + " " + label, summary);
          }
          // A rank that is dropped in the calls after a revocation has no say in which step comes
          // next, so the others may take again one that has failed on it.
          if (failure == null && subgroup == null && label != null) {
            world.checker.onMemberAfter(process, endedCalls);
          }
        });
  }

  private int neighbour(int distance) {
    List<Integer> active = operations().view().active();
    return active.get(Math.floorMod(active.indexOf(operations().rank()) + distance, active.size()));
  }

  Pending sendToNext(Exercise exercise, int tag) {
    int[] values = exercise.input(operations().rank());
    Memory source = values.length < 1000 || world.oneIn(3) ? memory(values) : offHeap(values);
    Transfer send = new Transfer().set(true, source, DType.INT32, neighbour(1), tag);
    // The program reuses its memory at once, so a peer that still reads it gets garbage.
    send.whenDone(() -> source.segment().fill((byte) 0x5a));
    operations().submit(send);
    return new Pending(send, () -> {});
  }

  List<Pending> ring(Exercise exercise, int tag) {
    int source = neighbour(-1);
    int[] received = new int[exercise.count()];
    Transfer receive = new Transfer().set(false, memory(received), DType.INT32, source, tag);
    Pending send = sendToNext(exercise, tag);
    // Neither a probe nor a receive that is cancelled may take the message, or hold it up.
    Transfer probe = Transfer.probe(source, tag).within(World.TIMEOUT_NS);
    operations().submit(probe);
    if (!probe.isDone() && world.oneIn(2)) {
      Transfer withdrawn = new Transfer().set(false, memory(new int[0]), DType.INT32, source, tag);
      operations().submit(withdrawn);
      Checker.require(operations().cancel(withdrawn), process + " cannot cancel a receive");
      world.checker.count("cancelled receives");
    }
    operations().submit(receive);
    return List.of(
        send,
        new Pending(
            probe,
            () ->
                Checker.require(
                    probe.failure() != null || probe.result().count() == received.length,
                    process + " probed a wrong message")),
        new Pending(
            receive,
            () -> {
              world.checker.count(
                  receive.failure() == null
                      ? "messages"
                      : receive.failure() instanceof OperationTimeoutException
                          ? "receives TIMED_OUT"
                          : "failed receives");
              Checker.require(
                  receive.failure() != null || Arrays.equals(received, exercise.input(source)),
                  process + " received a wrong message");
            }));
  }
}
