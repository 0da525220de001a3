package io.muster.group.engine;

import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.Message;
import io.muster.core.OperationTimeoutException;
import io.muster.core.Outcome;
import io.muster.core.Work;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.core.internal.Threads;
import io.muster.core.memory.Memory;
import io.muster.group.node.CallLabel;
import io.muster.group.node.CollectiveOp;
import io.muster.group.node.GroupOperations;
import io.muster.group.node.Node;
import io.muster.p2p.Transfer;
import io.muster.transport.live.LiveNetwork;
import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Decides which thread runs the {@link Node}. All of the node is behind one lock, and at most one
 * thread is the <em>driver</em>, who keeps running it.
 *
 * <p>A caller that waits drives, because handing work to another thread costs more than a small
 * all-reduce. Further callers wait for their operations or their turn. The background thread drives
 * what callers leave unfinished, and gives way to any caller.
 */
public final class ProgressEngine {
  private static final Logger LOG = System.getLogger("io.muster");

  /** Most who post work come back to wait for it. The background thread gives them this long. */
  private static final long GRACE_NS = TimeUnit.MICROSECONDS.toNanos(100);

  private final Node node;
  private final LiveNetwork network;
  private final WaitStrategy waitStrategy;
  private final FutureCompleter completions = new FutureCompleter();
  private final ReentrantLock lock = new ReentrantLock(true);
  private final Condition changed = lock.newCondition();
  private final List<Operation<?>> waitedFor = new ArrayList<>();
  private final Thread background = Threads.daemon("progress", this::runBackground);

  private final CollectiveOp spare = new CollectiveOp();

  /** One for sends, then one for receives. Each is null while it is in use. */
  private final @Nullable Transfer[] spareTransfers = new Transfer[2];

  private boolean spareInUse;
  private boolean callerDrives;

  /** How often callers have driven, and left work unfinished. Without the lock they are hints. */
  private int drives;

  private int leftovers;

  private volatile boolean wakeRequested;
  private volatile boolean hasEvents = true;
  private volatile boolean stopped;

  /** Starts the background thread. */
  public ProgressEngine(Node node, LiveNetwork network) {
    this.node = node;
    this.network = network;
    waitStrategy = new WaitStrategy(node, network, lock, this::releaseWaiters);
    network.onEvent(this::onEvent);
    background.start();
  }

  /** Starts an operation and waits for its result. */
  public <T> T run(GroupOperations group, Operation<T> operation) {
    lock.lock();
    try {
      group.submit(operation);
      cycle();
      finish(operation, Durations.FOREVER_NS);
    } finally {
      leave();
    }
    return operation.result();
  }

  /** Runs a collective to its end. In the steady state this leaves no garbage. */
  public Outcome run(
      GroupOperations group,
      Signature signature,
      Memory input,
      Memory output,
      @Nullable CallLabel label) {
    lock.lock();
    try {
      CollectiveOp collective = spareInUse ? new CollectiveOp() : spare;
      group.submit(collective.set(signature, input, output).as(label));
      spareInUse = true;
      cycle();
      finish(collective, Durations.FOREVER_NS);
      spareInUse &= collective != spare;
      return collective.result();
    } finally {
      leave();
    }
  }

  /** Likewise for a send or a receive. */
  public Message run(
      GroupOperations group, boolean isSend, Memory memory, DType dtype, int peer, int tag) {
    lock.lock();
    try {
      int kind = isSend ? 0 : 1;
      Transfer transfer = Objects.requireNonNullElseGet(spareTransfers[kind], Transfer::new);
      spareTransfers[kind] = null;
      group.submit(transfer.set(isSend, memory, dtype, peer, tag));
      cycle();
      finish(transfer, Durations.FOREVER_NS);
      spareTransfers[kind] = transfer.isReusable() ? transfer : null;
      return transfer.result();
    } finally {
      leave();
    }
  }

  /** Starts operations, with no other thread's between them. */
  public <T> List<Work<T>> start(GroupOperations group, List<? extends Operation<T>> operations) {
    List<Work<T>> works = new ArrayList<>(operations.size());
    lock.lock();
    try {
      for (Operation<T> operation : operations) {
        group.submit(operation);
        works.add(new EngineWork<>(this, group, operation));
      }
      cycle();
    } finally {
      leave();
    }
    return Collections.unmodifiableList(works);
  }

  /** Tells the node something that needs no waiting. */
  public void tell(Consumer<Node> news) {
    lock.lock();
    try {
      news.accept(node);
      hasEvents = true;
    } finally {
      leave();
    }
  }

  /** Has the node start something, and waits for its result. */
  public <T> T await(GroupOperations group, Supplier<Operation<T>> starter, long limitNs) {
    Operation<T> operation;
    lock.lock();
    try {
      operation = starter.get();
      finish(operation, limitNs);
      if (!operation.isDone()) {
        List<Integer> missing = group.awaitedBy(operation);
        throw new OperationTimeoutException(
            "Waited %s for the %s, which still waits for %s. It goes on, and can be awaited again."
                .formatted(Durations.format(limitNs), operation, Ranks.name(missing)),
            missing);
      }
    } finally {
      leave();
    }
    return operation.result();
  }

  /** Returns something of the node's that needs its lock. */
  public <T> T read(Supplier<T> reader) {
    lock.lock();
    try {
      return reader.get();
    } finally {
      lock.unlock();
    }
  }

  <T> CompletableFuture<T> future(Operation<T> operation) {
    return read(() -> completions.futureOf(operation));
  }

  /** Returns when the operation is done or the limit has passed. */
  private void finish(Operation<?> operation, long limitNs) {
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
      waitedFor.add(operation);
      waitStrategy.standBy(changed, leftNs);
      waitedFor.remove(operation);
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
      int work = cycle();
      if (operation.isDone()) {
        return;
      }
      long sleepNs = Node.TICK_NS;
      if (cycles % 64 == 0 || !waitStrategy.isSpinning()) {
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

  private int cycle() {
    try {
      return node.doWork();
    } catch (RuntimeException | Error e) {
      return abort(e);
    } finally {
      releaseWaiters();
    }
  }

  private int tick() {
    try {
      return node.tick();
    } catch (RuntimeException | Error e) {
      return abort(e);
    } finally {
      releaseWaiters();
    }
  }

  private int drain() {
    try {
      return node.drain();
    } catch (RuntimeException | Error e) {
      return abort(e);
    }
  }

  private void idle(int work, long sleepNs) {
    try {
      waitStrategy.idle(work, sleepNs);
    } catch (RuntimeException | Error e) {
      abort(e);
    }
  }

  /** A node that has thrown is in no state to go on. Leaving the group spares all a hang. */
  private int abort(Throwable cause) {
    LOG.log(Level.ERROR, "Muster failed, and leaves the group.", cause);
    node.abort(cause);
    return 1;
  }

  private void releaseWaiters() {
    for (int i = 0; i < waitedFor.size(); i++) {
      if (waitedFor.get(i).isDone()) {
        changed.signalAll();
        return;
      }
    }
  }

  /** Unlocks, having seen to it that someone drives whatever is left. */
  private void leave() {
    try {
      waitStrategy.wakeSleeper();
      if (hasEvents) {
        LockSupport.unpark(background);
      }
      if (callerDrives) {
        return;
      }
      if (!waitedFor.isEmpty()) {
        changed.signalAll();
      } else if (!stopped && !node.isIdle()) {
        leftovers++;
        if (!wakeRequested) {
          wakeRequested = true;
          LockSupport.unpark(background);
        }
      }
    } finally {
      lock.unlock();
    }
  }

  private void onEvent() {
    hasEvents = true;
    // A driver that sleeps reads the news itself, or passes it on as it leaves.
    if (!waitStrategy.wakeSleeper()) {
      LockSupport.unpark(background);
    }
  }

  private void runBackground() {
    int drivesSeen = 0;
    while (!stopped) {
      Thread.interrupted(); // Not Muster's doing, and it would make every park return at once.
      if (!hasEvents && !wakeRequested) {
        LockSupport.park(this);
        continue;
      }
      waitOutGrace();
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

  /** While callers keep posting work and coming back for it, even taking the lock holds them up. */
  private void waitOutGrace() {
    boolean callersAreBusy = true;
    while (callersAreBusy && !hasEvents && !stopped) {
      int drivesBefore = drives;
      int leftoversBefore = leftovers;
      LockSupport.parkNanos(this, GRACE_NS);
      callersAreBusy = drives != drivesBefore && leftovers != leftoversBefore;
    }
  }

  private void driveInBackground() {
    int drivesBefore = drives;
    if (!callerDrives) {
      waitStrategy.reset();
    }
    while (!stopped) {
      int work = 0;
      if (hasEvents) {
        hasEvents = false;
        work = callerDrives ? 0 : drain(); // The news may be a peer's nudge.
        hasEvents |= work > 0;
      }
      work += tick() + cycle();
      if (callerDrives || drives != drivesBefore) {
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
    await(node, node::leave, Durations.FOREVER_NS);
    stopped = true;
    waitStrategy.wakeSleeper();
    LockSupport.unpark(background);
    Threads.join(background);
    lock.lock();
    try {
      waitStrategy.awaitNoSleeper();

      network.close();
    } finally {
      lock.unlock();
    }
    completions.close();
  }
}
