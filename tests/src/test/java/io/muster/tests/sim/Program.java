package io.muster.tests.sim;

import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.EvictedException;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.RevokedException;
import io.muster.core.View;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.elastic.Admission;
import io.muster.elastic.LossPolicy;
import io.muster.group.GroupOperations;
import io.muster.group.Node;
import io.muster.group.collective.AdmitOp;
import io.muster.group.collective.CollectiveOp;
import io.muster.group.collective.ResumeOp;
import io.muster.tests.Exercise;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.stream.Stream;

/**
 * The elastic loop that a user would write, as a state machine. It checks each result as it comes.
 */
final class Program {
  private final World world;
  private final Scenario scenario;
  private final SimProcess process;
  private final Node node;

  private final Caller root;
  private Caller first;

  /** A subgroup of the first two slots that takes them back, or null on the other ranks. */
  private Caller elastic;

  private List<Caller> subgroups = List.of();
  private List<Operation<?>> awaited = List.of();
  private Runnable then;
  private boolean resuming;
  private long notBeforeNs;

  /** The next step, or -1 until this rank has been told it. */
  int step = -1;

  boolean finished;
  boolean evicted;

  /** Whether that was because some rank had called {@code evict}. */
  boolean evictedByCall;

  /** Whether it finished the job and closed, without crashing meanwhile. */
  boolean left;

  Program(World world, Scenario scenario, SimProcess process, boolean joiner) {
    this.world = world;
    this.scenario = scenario;
    this.process = process;
    node = process.node;
    root = new Caller(world, process, null, "root");
    makeElasticSubgroup();
    await(
        node.connecting(),
        () -> {
          if (joiner) {
            after(scenario.thinkNs(), () -> await(node.join(), () -> unlessFailed(this::onJoined)));
          } else {
            unlessFailed(step == 0 ? this::nextStep : this::shareStep);
          }
        });
  }

  private void makeElasticSubgroup() {
    List<Integer> ranks = List.of(1, 0);
    if (elastic == null && ranks.contains(node.group().rank())) {
      Operation<GroupOperations> making = node.elasticSubgroup(ranks, null);
      if (making.failure() == null) {
        elastic = new Caller(world, process, making.result(), Caller.ELASTIC);
      }
    }
  }

  /** A joiner that had no rank makes the elastic subgroup only now. */
  private void onJoined() {
    makeElasticSubgroup();
    shareStep();
  }

  boolean isReady() {
    return then != null
        && world.nowNs >= notBeforeNs
        && (elastic == null || elastic.operations().prerequisite() == null)
        && awaited.stream().allMatch(Operation::isDone);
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
      evictedByCall = e.getMessage().contains("(a test)");
      leave();
      scenario.onLoss(process);
    }
    return true;
  }

  /** An aborted node must have ended every operation. */
  void checkAborted() {
    Checker.require(
        awaited.stream().allMatch(Operation::isDone),
        process + " waits on a node that was aborted");
  }

  private void await(Operation<?> operation, Runnable next) {
    awaited = List.of(operation);
    then = next;
  }

  private void check(Caller.Pending call, Runnable next) {
    check(List.of(call), next);
  }

  private void check(List<Caller.Pending> calls, Runnable next) {
    awaited = calls.stream().<Operation<?>>map(Caller.Pending::operation).toList();
    then =
        () -> {
          calls.forEach(call -> call.check().run());
          boolean lostARank =
              calls.stream()
                  .map(call -> call.operation().failure())
                  .anyMatch(
                      failure ->
                          failure instanceof RevokedException
                              || failure instanceof RankFailedException);
          if (scenario.policy == LossPolicy.REVOKE && lostARank) {
            recover();
          } else {
            next.run();
          }
        };
  }

  /**
   * Under the policy REVOKE, all ranks meet after a loss, and go on from the furthest one's step.
   */
  private void recover() {
    world.checker.count("recoveries by policy");
    closeSubgroups(
        () -> {
          if (!resuming) {
            root.operations().revoke("a rank was lost");
          }
          resuming = true;
          resume(
              root,
              0,
              () -> {
                resuming = false;
                shareStep();
              });
        });
  }

  private void after(long delayNs, Runnable next) {
    notBeforeNs = world.nowNs + delayNs;
    check(List.of(), next);
    process.at(notBeforeNs, process::wake);
  }

  private void unlessFailed(Runnable next) {
    if (awaited.getFirst().failure() == null) {
      next.run();
    } else {
      world.log(process, awaited.getFirst().failure());
      leave();
    }
  }

  private void leave() {
    await(
        node.close(),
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
    boolean late = next.kind() == Step.Kind.LATE && root.isChosen(next);
    after(
        late ? World.TIMEOUT_NS * 3 / 2 : scenario.thinkNs(),
        () -> {
          scenario.onStep(process, step);
          run(next, step++);
        });
  }

  private void run(Step next, int index) {
    View view = node.group().view();
    String label = "step " + index;
    Exercise sum = Exercise.allReduce(next.count(), index);
    switch (next.kind()) {
      case ALL_REDUCE, LATE -> check(root.run(sum, next, label), this::nextStep);
      case COLLECTIVE -> check(root.any(next, label), this::nextStep);
      case BYTES -> check(root.bytes(next, label), this::nextStep);
      case MISMATCH -> mismatch(next, label);
      case BARRIER -> check(root.call(new CollectiveOp(), label), this::nextStep);
      case ADMIT_WAITING -> admit(Admission.WAITING);
      case RECOVER ->
          admit(
              new Admission(
                  Admission.Kind.LISTED,
                  Ranks.where(view.size(), rank -> !view.active().contains(rank))));
      case EXTEND -> {
        int size = view.size() + 1 + next.choice() % 2;
        try {
          node.extendTo(size);
        } catch (RevokedException e) {
          Checker.require(scenario.policy == LossPolicy.REVOKE, "revoked for no reason: " + e);
          recover();
          return;
        }
        scenario.onExtension(index, view.size(), size);
        shareStep();
      }
      case RING -> {
        List<Caller.Pending> transfers = new ArrayList<>(root.ring(sum, index));
        subgroups.forEach(
            group ->
                transfers.addAll(group.ring(Exercise.allReduce(next.count(), index + 1), index)));
        check(transfers, this::nextStep);
      }
      case NEW_SUBGROUPS ->
          closeSubgroups(
              () -> {
                makeSubgroups(next, index);
                inEveryGroup(next, label);
              });
      case IN_EVERY_GROUP -> inEveryGroup(next, label);
      case EVICT -> evict(next, label);
      case REVOKE -> revoke(next.inPlace() ? root : first, next, index);
    }
  }

  /** The chosen rank evicts the next, which sometimes tries the same on it. */
  private void evict(Step next, String label) {
    List<Integer> active = node.group().view().active();
    int chosen = next.choice() % active.size();
    int own = active.indexOf(node.group().rank());
    int victim = (chosen + 1) % active.size();
    List<Caller.Pending> calls = new ArrayList<>(List.of(root.any(next, label)));
    if (chosen != victim && (own == chosen || (own == victim && !next.inPlace()))) {
      calls.add(
          new Caller.Pending(node.evict(active.get(chosen + victim - own), "a test"), () -> {}));
    }
    check(calls, this::nextStep);
  }

  /** The chosen rank has other counts: in an all-to-all, only some of the others can tell. */
  private void mismatch(Step next, String label) {
    boolean choice = root.isChosen(next);
    int count = choice ? 3000 - next.count() % 2999 : next.count();
    Exercise exercise =
        next.inPlace()
            ? Exercise.allReduce(count, 0)
            : new Exercise(
                Signature.Kind.UNEVEN_ALL_TO_ALL,
                node.group().view().size(),
                count,
                true,
                Signature.NO_ROOT,
                1);
    check(root.run(exercise, next, label), this::nextStep);
  }

  private void closeSubgroups(Runnable next) {
    check(
        subgroups.stream()
            .map(old -> new Caller.Pending(old.operations().leave(), () -> {}))
            .toList(),
        next);
    subgroups = List.of();
    first = null;
  }

  private void makeSubgroups(Step next, int index) {
    Random random = new Random(next.choice());
    first = subgroupOf(root, random.nextLong(), "first of step " + index);
    long seed = random.nextLong();
    Caller second =
        subgroupOf(random.nextInt(3) == 0 ? first : root, seed, "second of step " + index);
    subgroups = Stream.of(first, second).filter(Objects::nonNull).toList();
  }

  /** Returns a subgroup of some slots, filled or not, in any order; or null if this is not one. */
  private Caller subgroupOf(Caller parent, long seed, String name) {
    if (parent == null) {
      return null;
    }
    Random random = new Random(seed);
    List<Integer> ranks =
        new ArrayList<>(Ranks.where(parent.operations().view().size(), _ -> random.nextInt(3) > 0));
    Collections.shuffle(ranks, random);
    if (!ranks.contains(parent.operations().rank())) {
      return null;
    }
    Operation<GroupOperations> making =
        parent
            .operations()
            .subgroup(ranks, random.nextBoolean() ? null : LossPolicy.values()[random.nextInt(3)]);
    return making.failure() instanceof RevokedException
        ? null
        : new Caller(world, process, making.result(), name);
  }

  private void inEveryGroup(Step next, String label) {
    List<Caller> groups = new ArrayList<>(subgroups);
    if (next.inPlace()) {
      groups.add(root);
    }
    if (elastic != null) {
      groups.add(elastic);
      world.checker.count(
          elastic.operations().view().epoch() > 1
              ? "calls after readmissions"
              : "other elastic calls");
    }
    Collections.shuffle(groups, world.random);
    check(groups.stream().map(group -> group.any(next, label)).toList(), this::nextStep);
  }

  /**
   * The chosen rank revokes a group during a collective in it and in each of its subgroups. The
   * others make further calls, and all leave a message behind, which must never be received.
   */
  private void revoke(Caller group, Step next, int index) {
    if (group == null) {
      nextStep();
      return;
    }
    int tag = 1000 + index;
    boolean choice = group.isChosen(next);
    group.sendToNext(Exercise.allReduce(3, 0), tag);
    List<Caller.Pending> calls = new ArrayList<>(List.of(group.any(next, "step " + index)));
    if (group == root) {
      subgroups.forEach(subgroup -> calls.add(subgroup.any(next, "step " + index)));
    }
    Runnable resume =
        () ->
            resume(
                group, 3, () -> check(group.ring(Exercise.allReduce(3, 1), tag), this::nextStep));
    if (choice) {
      after(
          scenario.thinkNs() / 8,
          () -> {
            calls.add(new Caller.Pending(group.operations().revoke("a test"), () -> {}));
            check(calls, resume);
          });
    } else {
      check(calls, () -> callSomeBarriers(group, resume));
    }
  }

  private void callSomeBarriers(Caller group, Runnable next) {
    CollectiveOp barrier = new CollectiveOp();
    check(
        group.call(barrier, null),
        () -> {
          if (barrier.failure() instanceof RevokedException && world.oneIn(2)) {
            callSomeBarriers(group, next);
          } else {
            next.run();
          }
        });
  }

  /** A subgroup is given up in the end: a rank that is ahead may have revoked the root group. */
  private void resume(Caller group, int tries, Runnable next) {
    CollectiveOp call = new ResumeOp();
    check(
        group.call(call, null),
        () -> {
          if (call.failure() == null) {
            next.run();
          } else if (group == root || tries > 1) {
            after(scenario.thinkNs(), () -> resume(group, tries - 1, next));
          } else {
            closeSubgroups(this::nextStep);
          }
        });
  }

  private void admit(Admission admission) {
    AdmitOp collective = new AdmitOp(admission);
    check(
        root.call(collective, null),
        () -> {
          if (collective.admitted().isEmpty()) {
            nextStep();
          } else {
            shareStep();
          }
        });
  }

  /** Tells those who were just admitted where the job is. */
  private void shareStep() {
    int[] shared = {step};
    CollectiveOp collective =
        Caller.collective(
            Signature.whole(
                Signature.Kind.ALL_REDUCE, DType.INT32, 1, ReduceOp.MAX, Signature.NO_ROOT),
            shared,
            shared);
    check(
        root.call(
            collective,
            null,
            shared,
            shared,
            _ -> step < 0 || scenario.policy == LossPolicy.REVOKE ? shared : new int[] {step}),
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
}
