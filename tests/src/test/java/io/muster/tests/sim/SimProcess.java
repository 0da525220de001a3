package io.muster.tests.sim;

import io.muster.group.Node;
import io.muster.group.NodeSettings;
import io.muster.group.membership.EntryMode;
import java.util.ArrayDeque;
import java.util.Queue;

/**
 * One process: a production {@link Node}, the program that calls it, and its planned faults. A
 * process that belongs to no scenario has no program, and its node is called from outside.
 */
final class SimProcess {
  private static final long NEVER = Long.MAX_VALUE;

  final int host;
  final SimNetwork network;
  final Node node;
  final Program program;

  boolean hostIsDown;

  /** It crashes after this many more frames and messages, if that is positive. */
  int sendsUntilCrash;

  /** It crashes after this many more messages of agreements, if that is positive. */
  int votesUntilCrash;

  /** It pauses after this many more messages of agreements, if that is positive. */
  int votesUntilPause;

  /** Its connections are reset after this many more messages of agreements, if that is positive. */
  int votesUntilReset;

  /**
   * An error is thrown into its node at this many more frames and messages, if that is positive.
   */
  int sendsUntilError;

  /** An error from anywhere below the node. */
  private static final class InjectedError extends Error {}

  private boolean isInStep;
  private final World world;
  private final Scenario scenario;
  private final String name;
  private final Queue<Runnable> whilePaused = new ArrayDeque<>();
  private boolean alive = true;
  private long pausedUntilNs;
  private long wakeNs = NEVER;

  SimProcess(World world, Scenario scenario, int host, NodeSettings settings) {
    this.world = world;
    this.scenario = scenario;
    this.host = host;
    name = "p" + world.processes.size() + "(wants " + settings.rank() + ")";
    network = new SimNetwork(world, this);
    node = new Node(network, () -> world.nowNs, this::onWarning, settings);
    program =
        scenario == null
            ? null
            : new Program(world, scenario, this, settings.entry() != EntryMode.FOUNDER);
    world.processes.put(id(), this);
  }

  private void onWarning(String warning) {
    world.log(name, warning);
    if (warning.startsWith("Ignored a control message")) {
      Checker.require(world.addsTruncatedMessages, warning);
      world.checker.count("messages refused");
    }
  }

  long id() {
    return network.self().incarnation();
  }

  boolean isAlive() {
    return alive;
  }

  boolean isPaused() {
    return alive && world.nowNs < pausedUntilNs;
  }

  /** Runs something in this process: later if it is paused then, and never if it is dead. */
  void at(long atNs, Runnable action) {
    world.at(
        atNs,
        () -> {
          if (isPaused() || !whilePaused.isEmpty()) {
            whilePaused.add(action);
          } else if (alive) {
            action.run();
          }
        });
  }

  void wake() {
    wakeAt(world.nowNs + world.random.nextLong(50_000));
  }

  void wakeAt(long atNs) {
    if (atNs < wakeNs) {
      wakeNs = atNs;
      at(
          atNs,
          () -> {
            if (wakeNs == atNs) {
              wakeNs = NEVER;
              step();
            }
          });
    }
  }

  /** Like the progress engine, it aborts a node that has thrown. */
  private void step() {
    isInStep = true;
    try {
      runOnce();
    } catch (InjectedError e) {
      isInStep = false;
      world.checker.count("errors thrown");
      node.abort(e);
      program.checkAborted();
      crash();
    }
    isInStep = false;
  }

  private void runOnce() {
    int work = program != null && program.advance() ? 1 : 0;
    if (alive) {
      work += world.oneIn(2) ? node.doWork() + node.tick() : node.tick() + node.doWork();
      work += work == 0 && world.drains ? node.drain() : 0;
    }
    if (work > 0 || (program != null && program.isReady())) {
      wake();
    } else if (!node.isIdle()) {
      wakeAt(world.nowNs + Node.TICK_NS);
    }
  }

  /** Counts a send, and returns whether the process is still there to make it. */
  boolean maySend(boolean isVote) {
    if (alive && (--sendsUntilCrash == 0 || (isVote && --votesUntilCrash == 0))) {
      crash();
    }
    if (alive && isInStep && --sendsUntilError == 0) {
      throw new InjectedError();
    }
    if (isVote && --votesUntilReset == 0) {
      world.checker.count("resets in an agreement");
      at(world.nowNs, network::reset);
    }
    if (isVote && --votesUntilPause == 0) {
      pause(scenario.pauseNs());
    }
    return alive;
  }

  void pause(long durationNs) {
    if (alive && !isPaused() && whilePaused.isEmpty()) {
      world.log(this, "paused for " + durationNs / World.MS);
      pausedUntilNs = world.nowNs + durationNs;
      world.at(pausedUntilNs, this::resume);
    }
  }

  private void resume() {
    if (alive && world.oneIn(2)) {
      step(); // The caller may run before the control thread has read anything.
    }
    while (alive && !isPaused() && !whilePaused.isEmpty()) {
      whilePaused.remove().run();
    }
  }

  void crash() {
    if (alive) {
      world.log(this, "crashed");
      hostIsDown = scenario.losesHosts && world.oneIn(2);
      network.onCrash();
      exit();
      scenario.onLoss(this);
    }
  }

  /** Dies with its host, so that its connections neither close nor refuse. */
  void vanish() {
    hostIsDown = true;
    exit();
  }

  void exit() {
    alive = false;
    if (!hostIsDown) {
      network.onExit();
    }
  }

  @Override
  public String toString() {
    return name;
  }
}
