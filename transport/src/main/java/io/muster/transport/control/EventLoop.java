package io.muster.transport.control;

import io.muster.core.internal.Durations;
import io.muster.core.internal.Threads;
import io.muster.transport.BackgroundFaults;
import io.muster.transport.PortRange;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Secret;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.ConnectException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.SelectableChannel;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import java.util.List;
import java.util.PriorityQueue;
import java.util.Queue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * One daemon thread, and the connections and listening ports that it serves. The thread outlives
 * whatever its tasks throw, and reports that to {@link #faults}.
 *
 * <p>It uses the JDK's selector and no networking library, so that it cannot conflict with the
 * version of one that the program has chosen.
 */
public final class EventLoop implements AutoCloseable {
  /** A socket that the loop serves. Its {@link #run} is called when the socket is ready. */
  interface Selectable extends Runnable {
    /** Closes the socket. It is called on the loop's thread. */
    void closeNow();
  }

  /** Tasks that are due at the same time run in the order of their numbers. */
  private record Task(long dueNs, long number, Runnable action) implements Comparable<Task> {
    @Override
    public int compareTo(Task other) {
      return dueNs != other.dueNs
          ? Long.signum(dueNs - other.dueNs)
          : Long.compare(number, other.number);
    }
  }

  private final Secret secret;
  private final PendingHandshakes pendingHandshakes = new PendingHandshakes(this);
  private final BackgroundFaults faults = new BackgroundFaults();
  private final Thread thread = Threads.daemon("control", this::runUntilClosed);
  private final Selector selector;

  /** Its monitor also guards the fields below. */
  private final Queue<Task> tasks = new PriorityQueue<>();

  private long taskCount;
  private boolean started;
  private boolean closed;

  /**
   * The task that {@link #repeat} has set. It is not queued, so a lack of memory cannot lose it.
   */
  private @Nullable Runnable repeated;

  private long intervalNs;
  private long repeatNs;

  /** Creates a loop, on each of whose connections both ends prove the secret. */
  public EventLoop(Secret secret) {
    this.secret = secret;
    try {
      selector = Selector.open();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public BackgroundFaults faults() {
    return faults;
  }

  public Secret secret() {
    return secret;
  }

  /** Listens on one address, and the first of the ports that is free. */
  public ListeningPort listen(InetAddress address, PortRange ports, Connection.Listener listener)
      throws IOException {
    secret.checkMayUse(address);
    return ports.bind(
        port -> new ListeningPort(this, new InetSocketAddress(address, port), listener));
  }

  void onAccepted(SocketChannel socket, Connection.Listener listener) {
    Connection connection = new Connection(this, listener);
    connection.accept(socket);
    pendingHandshakes.add(connection);
  }

  /** Starts to connect. The listener's {@code onClosed} hears of a failure. */
  public void dial(InetSocketAddress address, Connection.Listener listener) {
    execute(() -> new Connection(this, listener).dial(address));
  }

  /**
   * Returns whether a dial that failed for this cause has shown that nobody listens on the port, or
   * a process that is not of this job.
   */
  public static boolean isRefusal(@Nullable Throwable cause) {
    return cause instanceof WireException || cause instanceof ConnectException;
  }

  /** Has the loop serve a socket. Any thread may call it. */
  SelectionKey register(SelectableChannel socket, int interests, Selectable served)
      throws IOException {
    synchronized (tasks) {
      if (closed) {
        throw new ClosedChannelException();
      }
      SelectionKey key = socket.configureBlocking(false).register(selector, interests, served);
      wake();
      return key;
    }
  }

  /** Waits until the loop has let go of the sockets that are closed, which frees their ports. */
  void awaitRelease() {
    CountDownLatch released = new CountDownLatch(1);
    // The selector runs between a task and one that this task adds.
    execute(() -> execute(released::countDown));
    while (!isLoopThread() && thread.isAlive() && released.getCount() > 0) {
      Threads.uninterruptibly(() -> released.await(10, TimeUnit.MILLISECONDS));
    }
  }

  boolean isLoopThread() {
    return thread.equals(Thread.currentThread());
  }

  /** Runs a task on the loop, unless the loop is closed. */
  public void execute(Runnable task) {
    schedule(Duration.ZERO, task);
  }

  /** Runs a task on the loop after a delay, unless the loop is closed by then. */
  public void schedule(Duration delay, Runnable task) {
    synchronized (tasks) {
      if (!closed) {
        tasks.add(new Task(System.nanoTime() + delay.toNanos(), taskCount++, task));
        wake();
      }
    }
  }

  /** Sets the one task that is run at intervals, until the loop is closed. */
  public void repeat(long intervalNs, Runnable task) {
    synchronized (tasks) {
      this.intervalNs = intervalNs;
      repeatNs = System.nanoTime() + intervalNs;
      repeated = task;
      if (!closed) {
        wake();
      }
    }
  }

  private void wake() {
    if (!started) {
      thread.start();
      started = true;
    } else if (!isLoopThread()) {
      selector.wakeup();
    }
  }

  private void runUntilClosed() {
    try {
      faults.supervise(
          () -> {
            while (!isClosed()) {
              serveSockets();
              runDueTasks();
            }
          });
    } finally {
      synchronized (tasks) {
        closed = true;
      }
      runDueTasks(); // They may send last messages.
      for (SelectionKey key : List.copyOf(selector.keys())) {
        faults.tryToRun(((Selectable) key.attachment())::closeNow);
      }
      Sockets.close(selector);
    }
  }

  boolean isClosed() {
    synchronized (tasks) {
      return closed;
    }
  }

  private void serveSockets() {
    Thread.interrupted(); // Muster never interrupts this thread, and the flag would end every wait.
    long idleNs = untilNextTaskNs();
    try {
      if (idleNs > 0) {
        selector.select(Math.ceilDiv(idleNs, 1_000_000));
      } else {
        selector.selectNow();
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    for (SelectionKey key : selector.selectedKeys()) {
      if (key.isValid()) {
        faults.tryToRun((Selectable) key.attachment());
      }
    }
    selector.selectedKeys().clear();
  }

  private long untilNextTaskNs() {
    synchronized (tasks) {
      long nowNs = System.nanoTime();
      long idleNs = repeated == null ? Durations.FOREVER_NS : repeatNs - nowNs;
      return tasks.isEmpty() ? idleNs : Math.min(idleNs, tasks.element().dueNs - nowNs);
    }
  }

  /** Leaves the tasks that these add for the next pass, so that they cannot starve the sockets. */
  private void runDueTasks() {
    long nowNs;
    long count;
    synchronized (tasks) {
      nowNs = System.nanoTime();
      count = taskCount;
    }
    for (Runnable task; (task = takeDue(nowNs, count)) != null; ) {
      faults.tryToRun(task);
    }
  }

  private @Nullable Runnable takeDue(long nowNs, long count) {
    synchronized (tasks) {
      Task next = tasks.peek();
      if (next != null && next.dueNs - nowNs <= 0 && next.number < count) {
        return tasks.remove().action;
      }
      if (repeated == null || closed || repeatNs - nowNs > 0) {
        return null;
      }
      repeatNs = System.nanoTime() + intervalNs;
      return repeated;
    }
  }

  /**
   * Runs the tasks that are due, closes every connection and port, and waits for the thread to end.
   */
  @Override
  public void close() {
    synchronized (tasks) {
      closed = true;
      if (!started) {
        Sockets.close(selector);
        return;
      }
    }
    selector.wakeup();
    Threads.join(thread);
  }
}
