package io.muster.group.runtime;

import io.muster.group.Node;
import io.muster.transport.Poller;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.IntSupplier;

/**
 * What the driver of a {@link ProgressEngine} does when nothing moves: it spins, then yields, then
 * sleeps until a peer or another thread wakes it. It is called with the engine's lock held, and
 * releases that to sleep.
 */
@SuppressWarnings({
  "ThreadPriorityCheck",
  "WaitNotInLoop"
}) // Callers loop; yields are only for speed.
final class WaitStrategy {
  /**
   * How many idle duty cycles it spins for: about ten microseconds. More only delays a peer that
   * needs this core.
   */
  private static final int SPINS = 2;

  /**
   * How often it polls the links before it runs a duty cycle anyway. Waiting by duty cycles would
   * make the whole data path hot at once, and the JIT compiler would take the ranks' cores just as
   * the job starts.
   */
  private static final int POLLS_WHILE_SPINNING = 200;

  private static final int POLLS_WHILE_YIELDING = 64;

  private static final long YIELD_NS = TimeUnit.MILLISECONDS.toNanos(1);

  /**
   * A device cannot wake a thread. It is polled without a pause for this long, as CUDA's own waits
   * do.
   */
  private static final long DEVICE_YIELD_NS = TimeUnit.MILLISECONDS.toNanos(20);

  /** After that, a device is polled this often. */
  private static final long DEVICE_POLL_NS = TimeUnit.MILLISECONDS.toNanos(1);

  @SuppressWarnings("UnnecessaryLambda") // Linked early: that needs memory, and may be too late.
  private static final Runnable PAUSE =
      () -> LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(10));

  private final Node node;
  private final Poller network;
  private final ReentrantLock lock;

  /** Looks for work one last time before a sleep, and returns how much it has done. */
  private final IntSupplier lastCheck;

  private int spins;
  private int idleCycles;
  private long yieldingSinceNs;
  private volatile boolean sleeping;

  WaitStrategy(Node node, Poller network, ReentrantLock lock, IntSupplier lastCheck) {
    this.lastCheck = lastCheck;
    this.node = node;
    this.network = network;
    this.lock = lock;
  }

  /** Starts a new wait. */
  void reset() {
    idleCycles = 0;
    // Spinning pays only if it keeps no other rank from running.
    spins = node.hasOwnCore() ? SPINS : 0;
  }

  boolean isSpinning() {
    return idleCycles < spins;
  }

  void skipSpinning() {
    idleCycles = Math.max(idleCycles, spins);
  }

  /** Is called after each duty cycle, with the work that it did. */
  void idle(int work, long maxSleepNs) {
    if (work > 0) {
      idleCycles = 0;
    } else if (idleCycles < spins) {
      idleCycles++;
      spin();
    } else if (idleCycles == spins) {
      idleCycles++;
      yieldingSinceNs = System.nanoTime();
      if (mayYield()) {
        yieldCore();
      }
    } else if (keepsYielding(System.nanoTime() - yieldingSinceNs)) {
      yieldCore();
    } else if (sleeping) {
      // The previous driver is still asleep in the selector. Wake it, so that this one can sleep
      // there.
      wakeSleeper();
      giveWay();
      Thread.yield();
    } else if (!sleep(node.usesDevice() ? Math.min(maxSleepNs, DEVICE_POLL_NS) : maxSleepNs)) {
      idleCycles = 0;
    }
  }

  private void spin() {
    for (int polls = POLLS_WHILE_SPINNING; polls > 0 && !node.needsDutyCycle(); polls--) {
      Thread.onSpinWait();
    }
  }

  private void yieldCore() {
    int polls = node.usesDevice() ? 1 : POLLS_WHILE_YIELDING;
    do {
      Thread.yield();
    } while (--polls > 0
        && !node.needsDutyCycle()
        && !lock.hasQueuedThreads()
        && System.nanoTime() - yieldingSinceNs < YIELD_NS);
  }

  private boolean keepsYielding(long yieldedNs) {
    return (yieldedNs < YIELD_NS || (yieldedNs < DEVICE_YIELD_NS && node.usesDevice()))
        && !node.isDeciding()
        && mayYield();
  }

  /**
   * A virtual thread's yield frees no core. It passes from carrier to carrier, keeps all of them
   * busy, and so holds up the peer that it waits for.
   */
  private static boolean mayYield() {
    return !Thread.currentThread().isVirtual();
  }

  /** Sleeps, unless a last check finds work. Returns whether it slept. */
  private boolean sleep(long durationNs) {
    sleeping = true;
    try {
      long limitNs = Math.min(durationNs, network.prepareToSleep(idleCycles++ == spins + 1));
      idleCycles = Math.min(idleCycles, spins + 2);
      if (lastCheck.getAsInt() > 0) {
        return false;
      }
      unlocked(() -> network.sleep(limitNs));
      return true;
    } finally {
      sleeping = false;
      network.afterSleep();
    }
  }

  /** Wakes the thread that sleeps, and returns whether there was one. Any thread may call it. */
  boolean wakeSleeper() {
    boolean asleep = sleeping;
    if (asleep) {
      network.wake();
    }
    return asleep;
  }

  void awaitNoSleeper() {
    while (sleeping) {
      network.wake();
      unlocked(Thread::yield);
    }
  }

  /** Releases the lock for a moment. It allocates nothing, and so works when the heap is full. */
  void pause() {
    unlocked(PAUSE);
  }

  /** Lets the threads that wait for the lock have it. */
  void giveWay() {
    if (lock.hasQueuedThreads()) {
      lock.unlock();
      lock.lock();
    }
  }

  /** Makes a caller that is not the driver wait for a signal, or for a while. */
  void awaitSignal(Condition changed, long durationNs) {
    wakeSleeper();
    boolean interrupted = Thread.interrupted();

    try {
      var _ = changed.awaitNanos(durationNs);
    } catch (InterruptedException e) {
      interrupted = true;
    }
    restore(interrupted);
  }

  private void unlocked(Runnable wait) {
    boolean interrupted = Thread.interrupted();
    lock.unlock();
    try {

      wait.run();
    } finally {
      lock.lock();
      restore(interrupted);
    }
  }

  private static void restore(boolean interrupted) {
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
