package io.muster.group.runtime;

import io.muster.core.MusterException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.RendezvousException;
import io.muster.core.Work;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Log;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.core.internal.Threads;
import io.muster.group.GroupOperations;
import io.muster.group.Node;
import io.muster.transport.BackgroundFaults;
import io.muster.transport.Poller;
import java.lang.System.Logger.Level;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.SequencedSet;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Decides which thread runs the {@link Node}. The whole node is behind one lock, and at most one
 * thread is the <em>driver</em>, which keeps running it.
 *
 * <p>A caller that waits becomes the driver, because handing work to another thread costs more than
 * a small all-reduce. Further callers wait until their operations end or the driver's place is
 * free. The background thread drives what callers leave unfinished, and gives way to any caller.
 *
 * <p>Invariant: whenever the lock is released while the node is not idle, some thread is driving or
 * has been woken to.
 *
 * <p>A node that has thrown cannot be trusted to go on, so it is <em>aborted</em>: its operations
 * fail, and its peers see a crash. To spare it that, the node is not run while the heap is full.
 */
public final class ProgressEngine {

  /**
   * Most callers that start work come back to wait for it. The background thread gives them this
   * long.
   */
  private static final long GRACE_NS = TimeUnit.MICROSECONDS.toNanos(100);

  /**
   * Each look at them takes a core from a rank, so it looks less and less often while they keep
   * coming back.
   */
  private static final long MAX_GRACE_NS = TimeUnit.MILLISECONDS.toNanos(1);

  /** While a driver spins, it runs the control path once in this many duty cycles. */
  private static final int CYCLES_PER_TICK = 64;

  private enum State {
    RUNNING,
    /** The node has thrown, and is yet to fail its operations. */
    ABORTING,
    ABORTED
  }

  /** A caller that waits without driving. Two may wait for one operation, so it has identity. */
  private static final class Waiter {
    final Condition wakeUp;

    Waiter(Condition wakeUp) {
      this.wakeUp = wakeUp;
    }
  }

  private final Node node;
  private final Poller network;
  private final BackgroundFaults faults;
  private final Runnable onAborted;
  private final WaitStrategy waitStrategy;
  private final FutureCompleter futures = new FutureCompleter();
  private final ReentrantLock lock = new ReentrantLock(true);
  private final Thread background = Threads.daemon("progress", this::runBackground);

  /**
   * The callers that wait without driving. The first is woken when the driver's place becomes free.
   */
  private final SequencedSet<Waiter> waiters = new LinkedHashSet<>();

  private volatile State state = State.RUNNING;
  private volatile @Nullable Throwable abortCause;

  /** The background thread also reads this without the lock, as a hint. */
  private boolean callerDrives;

  /**
   * How often a caller has become the driver. The background thread reads it as a hint, unlocked.
   */
  private int drives;

  /** How often a caller has returned with work unfinished. It too is read as a hint. */
  private int unfinishedReturns;

  /** Whether the background thread has been asked to drive unfinished work. */
  private volatile boolean wakeRequested;

  /** Whether the network or the rendezvous has left something for the node's control path. */
  private volatile boolean hasEvents = true;

  private volatile boolean stopped;

  /**
   * Starts the background thread.
   *
   * @param faults a fatal one aborts the node, after the next {@link #onEvent}
   * @param onAborted is run once the node is aborted, on the background thread and without the lock
   */
  public ProgressEngine(Node node, Poller network, BackgroundFaults faults, Runnable onAborted) {
    this.faults = faults;
    this.onAborted = onAborted;
    this.node = node;
    this.network = network;
    waitStrategy = new WaitStrategy(node, network, lock, () -> drain() + dutyCycle() + tick());
    network.onEvent(this::onEvent);
    background.start();
  }

  /** Takes the lock for a call of the program's. */
  private void enter() {
    if (lock.isHeldByCurrentThread()) {
      throw new IllegalStateException(
          "A group was called from within a reduction's function. Let the function only compute.");
    }
    lock.lock();
  }

  private void awaitPrerequisites(GroupOperations group) {
    for (Operation<?> first; (first = group.prerequisite()) != null; ) {
      waitUntilDone(first, Durations.FOREVER_NS);
    }
  }

  /** Starts an operation and waits for its result. */
  public <T> T run(GroupOperations group, Operation<T> operation) {
    enter();
    try {
      awaitPrerequisites(group);
      group.submit(operation);
      dutyCycle();
      waitUntilDone(operation, Durations.FOREVER_NS);
    } catch (Error e) {
      throw aborted(e);
    } finally {
      handOverAndUnlock();
    }
    return operation.result();
  }

  /** Starts operations, with no other thread's operations between them. */
  public <T> List<Work<T>> start(GroupOperations group, List<? extends Operation<T>> operations) {
    List<Work<T>> works = new ArrayList<>(operations.size());
    enter();
    try {
      awaitPrerequisites(group);
      for (Operation<T> operation : operations) {
        group.submit(operation);
        works.add(new EngineWork<>(this, group, operation));
      }
      dutyCycle();
    } catch (Error e) {
      throw aborted(e);
    } finally {
      handOverAndUnlock();
    }
    return Collections.unmodifiableList(works);
  }

  /**
   * Runs a receive on the frames that have come, and cancels it unless that is enough to end it.
   */
  public <T> Optional<T> poll(GroupOperations group, Operation<T> operation) {
    enter();
    try {
      awaitPrerequisites(group);
      group.submit(operation);
      for (int cycles = 0; cycles < CYCLES_PER_TICK && !operation.isDone(); cycles++) {
        if (dutyCycle() == 0) {
          break;
        }
      }
      if (group.cancel(operation)) {
        dutyCycle(); // The node then finds that it is idle.
        return Optional.empty();
      }
    } catch (Error e) {
      throw aborted(e);
    } finally {
      handOverAndUnlock();
    }
    return Optional.of(operation.result());
  }

  boolean cancel(GroupOperations group, Operation<?> operation) {
    enter();
    try {
      return group.cancel(operation);
    } finally {
      handOverAndUnlock();
    }
  }

  /** Changes the node, and leaves whatever follows from that to the background thread. */
  public void update(Consumer<Node> change) {
    enter();
    try {
      change.accept(node);
      hasEvents = true;
    } catch (Error e) {
      throw aborted(e);
    } finally {
      handOverAndUnlock();
    }
  }

  /** Makes a call on the node or one of its groups, and waits for the operation that it returns. */
  public <T> T call(Supplier<Operation<T>> starter) {
    Operation<T> operation;
    enter();
    try {
      operation = starter.get();
      waitUntilDone(operation, Durations.FOREVER_NS);
    } catch (Error e) {
      throw aborted(e);
    } finally {
      handOverAndUnlock();
    }
    return operation.result();
  }

  /** Waits for the result of an operation that has been started, or throws at the limit. */
  <T> T await(GroupOperations group, Operation<T> operation, long limitNs) {
    enter();
    try {
      waitUntilDone(operation, limitNs);
      if (!operation.isDone()) {
        List<Integer> missing = group.awaitedBy(operation);
        throw new OperationTimeoutException(
            "Waited %s for the %s, which still waits for %s. It goes on, and can be awaited again."
                .formatted(Durations.format(limitNs), operation, Ranks.name(missing)),
            missing);
      }
    } finally {
      handOverAndUnlock();
    }
    return operation.result();
  }

  /** Reads something of the node's with the lock held. */
  public <T> T readLocked(Supplier<T> reader) {
    lock.lock();
    try {
      return reader.get();
    } finally {
      lock.unlock();
    }
  }

  <T> CompletableFuture<T> future(Operation<T> operation) {
    return readLocked(() -> futures.futureOf(operation));
  }

  /** Drives, or waits beside the driver, until the operation is done or the limit has passed. */
  private void waitUntilDone(Operation<?> operation, long limitNs) {
    if (operation.isDone()) {
      return;
    }
    boolean timed = limitNs < Durations.FOREVER_NS;
    long deadlineNs = timed ? System.nanoTime() + limitNs : 0;
    while (callerDrives && !operation.isDone()) {
      long leftNs = timed ? deadlineNs - System.nanoTime() : Durations.FOREVER_NS;
      if (leftNs <= 0) {
        return;
      }
      noteBlocked(operation);
      Waiter waiter = new Waiter(operation.ended(lock));
      waiters.add(waiter);
      try {
        waitStrategy.awaitSignal(waiter.wakeUp, leftNs);
      } finally {
        waiters.remove(waiter);
      }
    }
    if (!operation.isDone()) {
      callerDrives = true;
      drives++;
      try {
        drive(operation, timed, deadlineNs);
      } finally {
        callerDrives = false;
      }
    }
  }

  private void drive(Operation<?> operation, boolean timed, long deadlineNs) {
    waitStrategy.reset();
    for (int cycles = 1; !operation.isDone(); cycles++) {
      int work = dutyCycle();
      if (state == State.ABORTED && !operation.isDone()) {
        // The node has thrown while this operation was in none of its lists.
        operation.fail(
            new MusterException("The " + operation + " failed, and the group is closed."));
      }
      if (operation.isDone()) {
        return;
      }
      long sleepNs = Node.TICK_NS;
      if (cycles % CYCLES_PER_TICK == 0 || !waitStrategy.isSpinning()) {
        noteBlocked(operation);
        work += tick();
        sleepNs = timed ? Math.min(sleepNs, deadlineNs - System.nanoTime()) : sleepNs;
        if (sleepNs <= 0) {
          return;
        }
        waitStrategy.giveWay();
      }
      if (!operation.isDone()) {
        idle(work, sleepNs);
      }
    }
  }

  private static void noteBlocked(Operation<?> operation) {
    if (!operation.hasBlocked()) {
      operation.onBlocked(System.nanoTime());
    }
  }

  private int dutyCycle() {
    try {
      return mayRun() ? node.doWork() : 0;
    } catch (RuntimeException | Error e) {
      return abort(e);
    }
  }

  private int tick() {
    try {
      return mayRun() ? node.tick() : 0;
    } catch (RuntimeException | Error e) {
      return abort(e);
    }
  }

  private int drain() {
    try {
      return mayRun() ? node.drain() : 0;
    } catch (RuntimeException | Error e) {
      return abort(e);
    }
  }

  /** Returns whether the node may be run now. If the heap is full, it first pauses for a moment. */
  private boolean mayRun() {
    if (faults.isHeapFull()) {
      hasEvents = true;
      waitStrategy.pause();
      return false;
    }
    return state == State.RUNNING;
  }

  private void idle(int work, long sleepNs) {
    try {
      if (state == State.RUNNING) {
        waitStrategy.idle(work, sleepNs);
      } else if (state == State.ABORTING) {
        waitStrategy.pause();
      }
    } catch (OutOfMemoryError e) {
      waitStrategy.pause(); // Waiting changes nothing in the node.
    } catch (RuntimeException | Error e) {
      abort(e);
    }
  }

  private Error aborted(Error cause) {
    abort(cause);
    return cause;
  }

  private int abort(Throwable cause) {
    if (state != State.RUNNING) {
      return 0;
    }
    state = State.ABORTING;
    try {
      while (faults.isHeapFull()) {
        waitStrategy.pause(); // Failing the operations takes memory.
      }
      node.abort(cause);
    } catch (RuntimeException | Error e) {
      faults.report(e);
    } finally {
      abortCause = cause;
      state = State.ABORTED;
      onEvent();
    }
    return 1;
  }

  /** Makes sure that some thread drives whatever is unfinished, and then releases the lock. */
  private void handOverAndUnlock() {
    try {
      waitStrategy.wakeSleeper();
      if (hasEvents) {
        LockSupport.unpark(background);
      }
      if (callerDrives) {
        return;
      }
      if (!waiters.isEmpty()) {
        waiters.getFirst().wakeUp.signal();
      } else if (!stopped && !node.isIdle()) {
        unfinishedReturns++;
        if (!wakeRequested) {
          wakeRequested = true;
          LockSupport.unpark(background);
        }
      }
    } finally {
      lock.unlock();
    }
  }

  /** Has some thread run the node's control path soon. Any thread may call it. */
  public void onEvent() {
    hasEvents = true;
    // A driver that was asleep takes the event itself, or hands it over as it returns.
    if (!waitStrategy.wakeSleeper() || hasEnded()) {
      LockSupport.unpark(background);
    }
  }

  private void runBackground() {
    faults.supervise(this::driveUntilEnd);
    Throwable fatal = faults.fatal();
    if (fatal != null && !stopped) {
      lock.lock();
      try {
        abort(fatal);
      } finally {
        handOverAndUnlock();
      }
    }
    Throwable cause = abortCause;
    if (cause != null) {
      faults.supervise(onAborted);
      if (!(cause instanceof RendezvousException)) { // That one is what connect() throws.
        Log.log(Level.ERROR, "Muster failed, and has left the group.", cause);
      }
    }
  }

  private boolean hasEnded() {
    return stopped || state == State.ABORTED || faults.fatal() != null;
  }

  private void driveUntilEnd() {
    int drivesSeen = 0;
    while (!hasEnded()) {
      // Muster never interrupts this thread, and the flag would make every park return at once.
      Thread.interrupted();
      if (!hasEvents && !wakeRequested) {
        LockSupport.park(this);
        continue;
      }
      waitWhileCallersAreBusy();
      lock.lock();
      try {
        if (hasEvents || drives == drivesSeen) {
          driveInBackground();
        }
        drivesSeen = drives;
        wakeRequested = !callerDrives && !stopped && !node.isIdle();
      } finally {
        lock.unlock();
      }
    }
  }

  /**
   * Stays away while callers keep starting work, since each start runs a duty cycle. To pass the
   * lock back and forth would cost every call two context switches. It returns in time for the next
   * tick.
   */
  private void waitWhileCallersAreBusy() {
    long startNs = System.nanoTime();
    boolean callersAreBusy = true;
    for (long graceNs = GRACE_NS;
        callersAreBusy && !hasEvents && !stopped;
        graceNs = Math.min(2 * graceNs, MAX_GRACE_NS)) {
      int drivesBefore = drives;
      int returnsBefore = unfinishedReturns;
      LockSupport.parkNanos(this, graceNs);
      boolean hasStarted = unfinishedReturns != returnsBefore;
      callersAreBusy =
          (hasStarted && (drives != drivesBefore || System.nanoTime() - startNs < Node.TICK_NS))
              || (callerDrives && graceNs < MAX_GRACE_NS);
    }
  }

  private void driveInBackground() {
    int drivesBefore = drives;
    int returnsBefore = unfinishedReturns;
    if (!callerDrives) {
      waitStrategy.reset();
    }
    while (!hasEnded()) {
      int work = 0;
      if (hasEvents) {
        hasEvents = false;
        work = callerDrives ? 0 : drain(); // The event may be a peer that waits for room.
        hasEvents |= work > 0;
      }
      work += tick() + dutyCycle();
      if (callerDrives || drives != drivesBefore || unfinishedReturns != returnsBefore) {
        waitStrategy.wakeSleeper();
        return;
      }
      if (work == 0 && node.isIdle()) {
        return;
      }
      waitStrategy.giveWay();
      if (!callerDrives && !stopped) {
        waitStrategy.skipSpinning();
        idle(work, Node.TICK_NS);
      }
    }
  }

  /** Leaves the group in good order, then ends the threads and closes the links. */
  public void close() {
    if (state == State.RUNNING) {
      call(node::close);
    }
    stopped = true;
    waitStrategy.wakeSleeper();
    LockSupport.unpark(background);
    if (!background.equals(Thread.currentThread())) {
      Threads.join(background);
    }
    lock.lock();
    try {
      waitStrategy.awaitNoSleeper();
      network.close();
    } finally {
      lock.unlock();
    }
    futures.close();
  }
}
