package io.muster.group;

import io.muster.group.peers.PeerLinks;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * Decides which of a rank's subgroups the node runs, so that a duty cycle costs nothing for those
 * that have nothing to do. A subgroup is in one of three states:
 *
 * <ul>
 *   <li><em>Runnable</em>: it is run in every duty cycle and every tick, as the root group is.
 *   <li><em>Parked</em>: it has operations under way, but has not moved for a while. The links are
 *       polled on its behalf, and its timers are checked in a periodic sweep.
 *   <li><em>Idle</em>: it has nothing to do, and is in no list here.
 * </ul>
 *
 * <p>A call of the program, a frame, a control message or room in a link makes it runnable again.
 */
final class SubgroupScheduler<G extends Group> {
  /** How many duty cycles a subgroup polls in vain before it is parked. */
  private static final int POLLS_BEFORE_PARKING = 16;

  private static final long MIN_SWEEP_INTERVAL_NS = TimeUnit.MILLISECONDS.toNanos(10);

  /**
   * Sweeps are this far apart for each parked subgroup. Their share of the time, and the rate of
   * the messages that they repeat, then do not grow with the number of subgroups.
   */
  static final long SWEEP_INTERVAL_PER_GROUP_NS = TimeUnit.MICROSECONDS.toNanos(200);

  /** Ticks one subgroup, and returns zero if nothing happened. */
  interface Ticker<G> {
    int tick(G subgroup, long nowNs);
  }

  /** One subgroup's place in the schedule. */
  final class Task {
    private final G group;
    private boolean isRunnable;

    /** Whether it stays runnable at least until its next tick. */
    private boolean needsTick;

    private int pollsLeft;

    Task(G group) {
      this.group = group;
    }

    void wake() {
      pollsLeft = POLLS_BEFORE_PARKING;
      if (!isRunnable) {
        isRunnable = true;
        runnable.add(this);
        group.setParked(false);
        parked.remove(this);
      }
    }

    void wakeToTick() {
      needsTick = true;
      wake();
    }

    /** Runs one duty cycle, after which it may no longer be runnable. */
    private int doWork() {
      int work = group.hasStopped() ? 0 : group.doWork();
      pollsLeft = work > 0 ? POLLS_BEFORE_PARKING : pollsLeft - 1;
      if (group.hasStopped() || (!needsTick && group.isIdle())) {
        isRunnable = false;
      } else if (pollsLeft <= 0 && !needsTick && !group.mustPoll()) {
        isRunnable = false;
        parked.add(this);
        group.setParked(true);
      }
      return work;
    }
  }

  private final PeerLinks links;

  private final Ticker<G> ticker;

  private final List<Task> runnable = new ArrayList<>();
  private final Set<Task> parked = new LinkedHashSet<>();
  private long nextSweepNs;

  SubgroupScheduler(PeerLinks links, Ticker<G> ticker, long nowNs) {
    this.links = links;
    this.ticker = ticker;
    nextSweepNs = nowNs;
  }

  /** Runs one duty cycle of each runnable subgroup. Returns zero if nothing moved. */
  int doWork() {
    int work = parked.isEmpty() ? 0 : links.pollForParkedLanes();
    int count = runnable.size();
    int kept = 0;
    // One that is woken meanwhile is added at the end, and has its turn in the next cycle.
    for (int i = 0; i < runnable.size(); i++) {
      Task task = runnable.get(i);
      work += i < count ? task.doWork() : 1;
      if (task.isRunnable) {
        runnable.set(kept++, task);
      }
    }
    while (runnable.size() > kept) {
      runnable.removeLast();
    }
    return work;
  }

  /**
   * Ticks the runnable subgroups, and the parked ones if it is time. Returns zero if nothing
   * happened.
   */
  int tick(long nowNs) {
    int work = 0;
    if (!parked.isEmpty() && nowNs - nextSweepNs >= 0) {
      nextSweepNs =
          nowNs + Math.max(MIN_SWEEP_INTERVAL_NS, parked.size() * SWEEP_INTERVAL_PER_GROUP_NS);
      for (Task task : List.copyOf(parked)) {
        if (ticker.tick(task.group, nowNs) > 0 || task.group.isIdle()) {
          task.wake();
          work++;
        }
      }
    }
    for (int i = 0; i < runnable.size(); i++) {
      Task task = runnable.get(i);
      work += task.needsTick ? 1 : 0;
      task.needsTick = false;
      int ticked = task.group.hasStopped() ? 0 : ticker.tick(task.group, nowNs);
      task.pollsLeft = ticked > 0 ? POLLS_BEFORE_PARKING : task.pollsLeft;
      work += ticked;
    }
    return work;
  }

  boolean isIdle() {
    return runnable.isEmpty() && parked.isEmpty();
  }

  /** Returns the subgroups that may have operations under way. */
  List<G> busy() {
    return Stream.concat(runnable.stream(), parked.stream())
        .map(task -> task.group)
        .filter(group -> !group.hasStopped())
        .toList();
  }

  /** Returns whether any runnable subgroup passes a test. Unlike a stream, it leaves no garbage. */
  boolean anyRunnable(Predicate<G> test) {
    for (int i = 0; i < runnable.size(); i++) {
      if (test.test(runnable.get(i).group)) {
        return true;
      }
    }
    return false;
  }
}
