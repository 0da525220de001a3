package io.muster.tests.sim;

import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.EvictedException;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.View;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.elastic.Admission;
import io.muster.group.node.Collective;
import io.muster.group.node.Node;
import io.muster.p2p.Transfer;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;

/**
 * The elastic loop that a user would write, as a state machine. It checks each result as it comes.
 */
final class Program {
  private final World world;
  private final Scenario scenario;
  private final SimProcess process;
  private final Node node;

  private Operation<?> awaited;
  private Runnable then;
  private long notBeforeNs;

  /** The next step, or -1 until this rank has been told it. */
  int step = -1;

  boolean finished;
  boolean evicted;

  /** Whether it finished the job and closed, without crashing meanwhile. */
  boolean left;

  Program(World world, Scenario scenario, SimProcess process, boolean joiner) {
    this.world = world;
    this.scenario = scenario;
    this.process = process;
    node = process.node;
    await(
        node.connecting(),
        () -> {
          if (joiner) {
            after(
                scenario.thinkNs(), () -> await(node.join(), () -> unlessFailed(this::shareStep)));
          } else {
            unlessFailed(step == 0 ? this::nextStep : this::shareStep);
          }
        });
  }

  boolean isReady() {
    return then != null && world.nowNs >= notBeforeNs && (awaited == null || awaited.isDone());
  }

  boolean advance() {
    if (!isReady()) {
      return false;
    }
    Runnable next = then;
    then = null;
    try {
      next.run();
    } catch (EvictedException e) {
      world.log(process, e.getMessage());
      evicted = true;
      leave();
      scenario.onLoss(process);
    }
    return true;
  }

  private void await(Operation<?> operation, Runnable next) {
    awaited = operation;
    then = next;
  }

  private void after(long delayNs, Runnable next) {
    notBeforeNs = world.nowNs + delayNs;
    await(null, next);
    process.at(notBeforeNs, process::wake);
  }

  private void unlessFailed(Runnable next) {
    if (awaited.failure() == null) {
      next.run();
    } else {
      world.log(process, awaited.failure());
      leave();
    }
  }

  private void leave() {
    await(
        node.leave(),
        () -> {
          left = finished;
          process.exit();
        });
  }

  private void nextStep() {
    if (step == scenario.steps.size()) {
      finished = true;
      leave();
      return;
    }
    Step next = scenario.steps.get(step);
    boolean late = next.kind() == Step.Kind.LATE && isSpecial(next);
    after(
        late ? World.TIMEOUT_NS * 3 / 2 : scenario.thinkNs(),
        () -> {
          scenario.onStep(process, step);
          run(next, step++);
        });
  }

  private boolean isSpecial(Step next) {
    List<Integer> active = node.view().active();
    return active.get(next.special() % active.size()) == node.rank();
  }

  private void run(Step next, int index) {
    View view = node.view();
    switch (next.kind()) {
      case ALL_REDUCE, LATE -> allReduce(next, index, next.count());
      case MISMATCH ->
          allReduce(next, index, isSpecial(next) ? 3000 - next.count() % 2999 : next.count());
      case BROADCAST -> broadcast(next, index, next.special() % view.size());
      case BARRIER ->
          call(new Collective(), new int[0], new int[0], _ -> new int[0], this::nextStep);
      case ADMIT_WAITING -> admit(Admission.WAITING);
      case RECOVER ->
          admit(
              new Admission(
                  Admission.Kind.LISTED,
                  Ranks.where(view.size(), rank -> !view.active().contains(rank))));
      case EXTEND -> {
        int size = view.size() + 1 + next.special() % 2;
        node.extendTo(size);
        scenario.onExtension(index, view.size(), size);
        shareStep();
      }
      case RING -> ring(next, index, view.active());
    }
  }

  private static Memory memory(int[] values) {
    return new HostMemory(MemorySegment.ofArray(values));
  }

  private static Collective allReduceOf(int[] in, int[] out, ReduceOp op) {
    Memory input = memory(in);
    return new Collective()
        .set(
            new Signature(Signature.Kind.ALL_REDUCE, DType.INT32, in.length, op, Signature.NO_ROOT),
            input,
            in == out ? input : memory(out));
  }

  private void allReduce(Step next, int index, int count) {
    int[] in = Step.input(index, node.rank(), count);
    int[] out = next.inPlace() ? in : new int[count];
    call(
        allReduceOf(in, out, ReduceOp.SUM),
        in,
        out,
        outcome -> {
          int ranks = outcome.contributors().stream().mapToInt(rank -> 1 << rank).sum();
          return Arrays.stream(Step.input(index, 0, count)).map(value -> value * ranks).toArray();
        },
        this::nextStep);
  }

  private void broadcast(Step next, int index, int root) {
    int[] data = Step.input(index, node.rank(), next.count());
    Memory memory = memory(data);
    Signature signature =
        new Signature(Signature.Kind.BROADCAST, DType.INT32, data.length, ReduceOp.SUM, root);
    call(
        new Collective().set(signature, memory, memory),
        data,
        data,
        _ -> Step.input(index, root, data.length),
        this::nextStep);
  }

  private void admit(Admission admission) {
    Collective collective = Collective.admitting(admission);
    call(
        collective,
        new int[0],
        new int[0],
        _ -> new int[0],
        () ->
            (collective.admitted().isEmpty()
                    ? (Runnable) this::nextStep
                    : (Runnable) this::shareStep)
                .run());
  }

  /** Tells those who were just admitted where the job is. */
  private void shareStep() {
    int[] shared = {step};
    Collective collective = allReduceOf(shared, shared, ReduceOp.MAX);
    call(
        collective,
        shared,
        shared,
        _ -> step < 0 ? shared : new int[] {step},
        () -> {
          if (collective.failure() != null) {
            shareStep();
          } else if (shared[0] < 0) {
            leave();
          } else {
            step = shared[0];
            nextStep();
          }
        });
  }

  private void call(
      Collective collective,
      int[] in,
      int[] out,
      Function<Outcome, int[]> expected,
      Runnable next) {
    int[] before = in.clone();
    node.submit(collective);
    world.log(process, "step " + step + " calls " + collective);
    await(
        collective,
        () -> {
          RuntimeException failure = collective.failure();
          String summary;
          if (failure == null) {
            Checker.require(
                Arrays.equals(out, expected.apply(collective.result())),
                process + " got a wrong result from " + collective);
            summary =
                collective.result()
                    + " "
                    + Arrays.hashCode(out)
                    + " admitted "
                    + collective.admitted();
          } else {
            summary = failure.toString();
          }
          Checker.require(
              (failure == null && in == out) || Arrays.equals(in, before),
              process + " lost its input to " + collective);
          if (failure instanceof EvictedException) {
            throw failure;
          }
          world.log(process, "#" + collective.sequence() + " " + summary);
          world.checker.onEnded(
              process, collective.sequence(), summary + " " + node.view(), failure);
          // Whoever has returned must not be touched again.
          int[] after = out.clone();
          world.checker.atEnd(
              () ->
                  Checker.require(
                      Arrays.equals(out, after),
                      process + "'s buffer was written after " + collective));
          next.run();
        });
  }

  private void ring(Step next, int index, List<Integer> active) {
    int place = active.indexOf(node.rank());
    int source = active.get(Math.floorMod(place - 1, active.size()));
    int[] received = new int[next.count()];
    Transfer send =
        new Transfer(
            true,
            memory(Step.input(index, node.rank(), next.count())),
            DType.INT32,
            active.get((place + 1) % active.size()),
            index);
    Transfer receive = new Transfer(false, memory(received), DType.INT32, source, index);
    node.submit(send);
    node.submit(receive);
    await(
        receive,
        () -> {
          Checker.require(
              receive.failure() != null
                  || Arrays.equals(received, Step.input(index, source, next.count())),
              process + " received a wrong message");
          await(send, this::nextStep);
        });
  }
}
