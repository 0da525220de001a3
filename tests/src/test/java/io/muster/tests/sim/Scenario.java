package io.muster.tests.sim;

import io.muster.core.RendezvousException;
import io.muster.elastic.Candidate;
import io.muster.elastic.LossPolicy;
import io.muster.group.NodeSettings;
import io.muster.group.membership.EntryMode;
import io.muster.transport.PeerAddress;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.function.BooleanSupplier;

/** What one seed picks: the ranks, their job, and the faults. */
final class Scenario {
  private static final long MS = World.MS;
  private static final long FAULTS_END_NS = 600 * MS;
  private static final long CONVERGED_BY_NS = 120_000 * MS;
  private static final int MAX_LATE_PROCESSES = 18;

  /** A large group has members that are neither neighbours nor linked. */
  private static final int MIN_LARGE_SIZE = 20;

  private static final int MAX_COUNT_IF_LARGE = 2100;

  /** How many faults a job meets. */
  private enum FaultLevel {
    /** Crashes, short pauses and reset connections. No live rank may be dropped. */
    MILD,
    /**
     * One long pause, one partition or one link that is given up, and nothing else. Some rank must
     * finish the job.
     */
    ONE_OUTAGE,
    /** Everything at once. The group may be lost, but never wrong, and nothing may hang. */
    SEVERE,
    /** Only connections are reset or forgotten. No rank may be dropped that nobody evicts. */
    CONNECTIONS
  }

  final List<Step> steps = new ArrayList<>();
  final boolean losesHosts;
  final LossPolicy policy;

  private final World world;
  private final Random random;
  private final FaultLevel faultLevel;
  private final int size;
  private final boolean scripted;

  /** Whether the group has a heartbeat relay, however small it is. */
  private final boolean relays;

  private final List<SimProcess> founders = new ArrayList<>();
  private final Map<SimProcess, Integer> crashSteps = new HashMap<>();
  private final Set<Integer> extensions = new HashSet<>();
  private final long maxThinkNs;
  private boolean allEnded;

  Scenario(World world) {
    this.world = world;
    random = world.random;
    scripted = false;
    faultLevel = FaultLevel.values()[random.nextInt(4)];
    size =
        world.isLarge
            ? MIN_LARGE_SIZE + random.nextInt(11)
            : 2 + random.nextInt(world.usesSharedHeaps && !world.oneIn(3) ? 4 : 8);
    relays = world.isLarge || world.oneIn(2);
    policy =
        world.oneIn(2)
            ? LossPolicy.CONTINUE
            : world.oneIn(2) ? LossPolicy.THROW : LossPolicy.REVOKE;
    losesHosts = faultLevel == FaultLevel.SEVERE && world.oneIn(3);
    world.stallsVotes = faultLevel == FaultLevel.SEVERE && world.oneIn(2);
    maxThinkNs = world.oneIn(2) ? MS : 80 * MS;
    world.maxLatencyNs = world.oneIn(2) ? MS : faultLevel == FaultLevel.SEVERE ? 120 * MS : 20 * MS;
    for (int i = 4 + random.nextInt(10); i > 0; i--) {
      Step step =
          world.usesSharedHeaps && !world.oneIn(5)
              ? Step.forSharedHeaps(random)
              : Step.random(random);
      boolean mayLoseAnyRank =
          faultLevel == FaultLevel.SEVERE || faultLevel == FaultLevel.CONNECTIONS;
      if (mayLoseAnyRank && world.oneIn(12)) {
        step = Step.of(Step.Kind.EVICT, random);
      } else if (policy == LossPolicy.REVOKE && step.kind() == Step.Kind.REVOKE) {
        step = Step.of(Step.Kind.RING, random); // Such a program revokes only by its policy.
      }
      Step.Kind kind = step.kind();
      if (kind != Step.Kind.EXTEND
          || steps.stream().filter(each -> each.kind() == kind).count() < 2) {
        steps.add(limited(step));
      }
    }
    steps.add(limited(Step.of(Step.Kind.ALL_REDUCE, random)));
    world.log(
        "scenario",
        faultLevel + " " + size + " ranks, " + (relays ? "relayed, " : "") + policy + " " + steps);
  }

  /** A job whose one fault is that a rank crashes, for good, as it starts the last step but one. */
  Scenario(World world, int size, List<Step> script) {
    this.world = world;
    this.size = size;
    random = world.random;
    scripted = true;
    relays = false;
    faultLevel = FaultLevel.MILD;
    policy = LossPolicy.CONTINUE;
    losesHosts = false;
    maxThinkNs = MS;
    world.maxLatencyNs = MS;
    steps.addAll(script);
  }

  private Step limited(Step step) {
    int count = world.isLarge ? Math.min(step.count(), MAX_COUNT_IF_LARGE) : step.count();
    return new Step(step.kind(), count, step.choice(), step.inPlace());
  }

  /** Returns whether every live rank stays reachable, so that none may be dropped. */
  private boolean keepsLiveRanks() {
    return faultLevel == FaultLevel.MILD || faultLevel == FaultLevel.CONNECTIONS;
  }

  long thinkNs() {
    return random.nextLong(maxThinkNs);
  }

  long pauseNs() {
    return random.nextLong(
        faultLevel == FaultLevel.MILD
            ? World.FAILURE_TIMEOUT_NS / 4
            : 4 * World.FAILURE_TIMEOUT_NS);
  }

  /** Runs until every process has ended, and throws {@link AssertionError} at a broken promise. */
  void run() {
    for (int rank = 0; rank < size; rank++) {
      founders.add(spawn(rank, size, EntryMode.FOUNDER));
      founders.getLast().program.step = 0;
    }
    List<PeerAddress> addresses = founders.stream().map(founder -> founder.network.self()).toList();
    for (SimProcess founder : founders) {
      founder.at(random.nextLong(MS), () -> founder.node.onFounded(addresses));
    }
    // A rank that dies before it has answered anyone can only count as silent.
    runWhile(
        () ->
            faultLevel != FaultLevel.SEVERE
                && !founders.stream().allMatch(founder -> founder.node.connecting().isDone()));
    if (!scripted) {
      planFaults();
    }
    publishDirectory();
    runWhile(() -> !allEnded);

    world
        .processes
        .values()
        .forEach(
            process -> process.node.abort(new IllegalStateException("The simulation is over.")));
    world.processes.values().forEach(process -> process.network.free());
    world.checker.finish(keepsLiveRanks());
    checkProgress();
    checkTimeouts();
  }

  private void runWhile(BooleanSupplier condition) {
    while (condition.getAsBoolean()) {
      world.runNextEvent();
      if (world.nowNs > CONVERGED_BY_NS) {
        throw new AssertionError(
            "still running long after the last fault: "
                + world.processes.values().stream().filter(SimProcess::isAlive).toList());
      }
    }
  }

  private void checkProgress() {
    boolean done = world.processes.values().stream().anyMatch(process -> process.program.finished);
    world.checker.count(faultLevel + (done ? " jobs finished" : " jobs lost"));
    if (world.isLarge) {
      world.checker.count("large jobs");
    }
    Checker.require(
        done
            || faultLevel == FaultLevel.SEVERE
            || world.partitions.stream().anyMatch(this::splitsAnAdmission),
        "no rank finished the job");
    for (SimProcess process : world.processes.values()) {
      if (process.program.evicted) {
        world.checker.count(process.program.evictedByCall ? "evictions by a call" : "evictions");
        Checker.require(
            !keepsLiveRanks() || process.program.evictedByCall,
            process + " was evicted, though it was never silent");
      }
    }
  }

  /** A time-out needs a cause. Without this check, it would hide an algorithm that is stuck. */
  private void checkTimeouts() {
    Set<Step.Kind> mayTimeOut = Set.of(Step.Kind.LATE, Step.Kind.EXTEND, Step.Kind.RECOVER);
    Checker.require(
        !keepsLiveRanks()
            || steps.stream().map(Step::kind).anyMatch(mayTimeOut::contains)
            || world.checker.counts.keySet().stream().noneMatch(what -> what.endsWith("TIMED_OUT")),
        "an operation timed out, though no rank was late or out of reach");
  }

  /**
   * An admission can move the majority to the side that has not heard of it. If such a partition
   * outlasts the deadline, neither side may go on. The decision comes two failure timeouts after
   * the partition begins.
   */
  private boolean splitsAnAdmission(World.Partition partition) {
    return partition.endNs() - partition.startNs() > World.TIMEOUT_NS - World.FAILURE_TIMEOUT_NS
        && world.checker.admissionsNs.stream()
            .anyMatch(
                atNs ->
                    atNs >= partition.startNs() - world.maxLatencyNs
                        && atNs <= partition.startNs() + 3 * World.FAILURE_TIMEOUT_NS);
  }

  private void planFaults() {
    if (faultLevel == FaultLevel.ONE_OUTAGE) {
      planOutage();
      return;
    }
    if (faultLevel == FaultLevel.CONNECTIONS) {
      for (int i = 1 + random.nextInt(2 * size); i > 0; i--) {
        planReset(founders.get(random.nextInt(size)));
      }
      if (world.oneIn(3)) {
        founders
            .getFirst()
            .at(faultTimeNs(), founders.get(random.nextInt(size)).network::forgetConnections);
      }
      world.at(faultTimeNs(), () -> spawnJoiner(Candidate.ANY_RANK));
      return;
    }
    SimProcess spared = founders.get(random.nextInt(size));
    int odds = 2 + random.nextInt(4);
    for (SimProcess founder : founders) {
      if (founder != spared && world.oneIn(odds)) {
        planCrash(founder);
      }
      if (world.oneIn(4)) {
        founder.votesUntilPause = 1 + random.nextInt(4 * size);
      }
      if (world.oneIn(6)) {
        planReset(founder);
      }
    }
    for (int i = faultLevel == FaultLevel.SEVERE ? random.nextInt(4) : 0; i > 0; i--) {
      planOutage();
    }
    if (world.oneIn(4)) {
      world.at(
          faultTimeNs(),
          () -> spawnJoiner(world.oneIn(2) ? Candidate.ANY_RANK : random.nextInt(size)));
    }
  }

  private long faultTimeNs() {
    return world.nowNs
        + random.nextLong(
            Math.min(FAULTS_END_NS, steps.size() * (maxThinkNs + world.maxLatencyNs)));
  }

  private void planReset(SimProcess process) {
    if (world.oneIn(3)) {
      process.votesUntilReset = 1 + random.nextInt(3 * size);
    } else {
      process.at(faultTimeNs(), process.network::reset);
    }
  }

  private void planCrash(SimProcess victim) {
    switch (random.nextInt(5)) {
      case 4 -> victim.sendsUntilError = 1 + random.nextInt(20 * size);
      case 0 -> world.at(faultTimeNs(), victim::crash);
      case 1 -> victim.votesUntilCrash = 1 + random.nextInt(4 * size);
      case 2 -> crashSteps.put(victim, random.nextInt(steps.size()));
      default -> crashSteps.put(victim, steps.size() - 1);
    }
  }

  private void planOutage() {
    long startNs = faultTimeNs();
    long endNs =
        startNs
            + random.nextLong(world.oneIn(4) ? 2 * World.TIMEOUT_NS : 3 * World.FAILURE_TIMEOUT_NS);
    int one = 1 << random.nextInt(size);
    int side = random.nextInt(1 << size);
    switch (random.nextInt(5)) {
      case 4 -> {
        SimProcess receiver = founders.get(Integer.numberOfTrailingZeros(one));
        SimProcess sender = founders.get(side % size);
        if (sender != receiver) {
          receiver.at(startNs, () -> receiver.network.giveUpLinkFrom(sender));
        }
      }
      case 0 ->
          world.at(
              startNs,
              () -> founders.get(Integer.numberOfTrailingZeros(one)).pause(endNs - startNs));
      case 1 ->
          world.partitions.addAll(
              List.of(
                  new World.Partition(side, ~side, startNs, endNs),
                  new World.Partition(~side, side, startNs, endNs)));
      case 2 -> world.partitions.add(new World.Partition(side, ~side, startNs, endNs));
      default ->
          world.partitions.add(
              new World.Partition(one, (1 << random.nextInt(size)) & ~one, startNs, endNs));
    }
  }

  void onStep(SimProcess process, int step) {
    if (scripted && step == steps.size() - 2 && process == founders.get(size / 2)) {
      process.sendsUntilCrash = 1;
    } else if (crashSteps.getOrDefault(process, -1) == step) {
      process.sendsUntilCrash = 1 + random.nextInt(2 * size);
    }
  }

  void onLoss(SimProcess lost) {
    world.checker.count(lost.program.evicted ? "rejoins tried" : "crashes");
    if (!scripted && !world.oneIn(4)) {
      world.at(
          world.nowNs + thinkNs(),
          () -> spawnJoiner(world.oneIn(4) ? Candidate.ANY_RANK : lost.node.group().rank()));
    }
  }

  void onExtension(int step, int from, int to) {
    for (int rank = from; rank < to && extensions.add(100 * step + rank); rank++) {
      int slot = rank;
      if (!world.oneIn(12)) {
        world.at(
            world.nowNs + thinkNs(), () -> maybePlanEarlyCrash(spawn(slot, to, EntryMode.FOUNDER)));
      }
    }
  }

  private void spawnJoiner(int rank) {
    if (world.processes.size() < size + MAX_LATE_PROCESSES) {
      maybePlanEarlyCrash(
          spawn(rank, 0, rank >= 0 && world.oneIn(3) ? EntryMode.AUTO : EntryMode.JOINER));
    }
  }

  private void maybePlanEarlyCrash(SimProcess process) {
    if (faultLevel == FaultLevel.CONNECTIONS) {
      planReset(process);
    } else if (faultLevel != FaultLevel.ONE_OUTAGE && world.oneIn(4)) {
      process.sendsUntilCrash = 1 + random.nextInt(6 * size);
    }
  }

  private SimProcess spawn(int rank, int size, EntryMode entry) {
    NodeSettings settings =
        new NodeSettings(
            rank,
            size,
            entry,
            World.TIMEOUT_NS,
            World.FAILURE_TIMEOUT_NS,
            policy,
            relays ? 1 : Integer.MAX_VALUE);
    SimProcess process =
        new SimProcess(world, this, rank < 0 ? random.nextInt(this.size) : rank, settings);
    process.wake();
    process.at(world.nowNs + 2 * World.TIMEOUT_NS, () -> refuse(process));
    return process;
  }

  /** Does the work of the rendezvous: tells the processes outside who the members are. */
  private void publishDirectory() {
    List<SimProcess> alive = world.processes.values().stream().filter(SimProcess::isAlive).toList();
    List<PeerAddress> members =
        alive.stream()
            .filter(process -> process.node.group().isMember())
            .map(process -> process.network.self())
            .toList();
    allEnded = alive.isEmpty();
    for (SimProcess process : alive) {
      if (!process.node.group().isMember() && !founders.contains(process)) {
        process.at(
            world.nowNs,
            members.isEmpty() ? () -> refuse(process) : () -> process.node.onDirectory(members));
        process.wake();
      }
    }
    world.at(world.nowNs + Math.max(maxThinkNs / 4, world.nowNs / 20), this::publishDirectory);
  }

  private static void refuse(SimProcess process) {
    process.node.onRefused(new RendezvousException("Nobody admitted it."));
    process.wake();
  }
}
