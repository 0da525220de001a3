package io.muster.store.client;

import io.muster.core.MusterException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Log;
import io.muster.core.internal.Threads;
import io.muster.store.index.Index;
import io.muster.store.index.Notices;
import io.muster.store.index.Topic;
import io.muster.store.net.PeriodicTask;
import io.muster.store.net.Timeouts;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The threads that wait for a key or a version, and the one thread that hears from the leader for
 * all of them. That thread also keeps the session alive and the list of nodes up to date.
 * Thread-safe.
 */
public final class Waiters {
  private final Index index;
  private final NodeLinks nodes;
  private final Map<Topic, Set<Semaphore>> waiting = new HashMap<>();
  private final PeriodicTask poller;
  private volatile boolean closed;

  /** The last notices, or null if some may have been lost since. Only the poller uses it. */
  private @Nullable Notices last;

  Waiters(Index index, NodeLinks nodes) {
    this.index = index;
    this.nodes = nodes;
    poller = new PeriodicTask("notices", Duration.ZERO, this::poll);
  }

  private void poll() {
    Notices before = last;
    Notices now = null;
    try {
      last = null;
      now = index.impatient().poll();
    } catch (MusterException e) {
      Log.debug("The store's leader does not answer.", e);
      Threads.pause(Timeouts.HEARTBEAT);
    }
    if (before == null || now == null || now.leader() != before.leader()) {
      wakeAll();
    }
    if (now != null) {
      now.topics().forEach(this::wake);
      if (before == null || now.nodesHash() != before.nodesHash()) {
        nodes.refresh();
      }
      index.flush();
    }
    last = now;
  }

  private synchronized void wake(Topic topic) {
    waiting.getOrDefault(topic, Set.of()).forEach(Semaphore::release);
  }

  private synchronized void wakeAll() {
    waiting.keySet().forEach(this::wake);
  }

  /**
   * Returns the first result that a check gives. It runs at once, and again whenever the topic may
   * have happened, until the timeout.
   */
  public <T> Optional<T> await(Topic topic, Duration timeout, Supplier<Optional<T>> check) {
    long deadlineNs = System.nanoTime() + Durations.toNanos(timeout);
    Optional<T> result = check.get();
    if (result.isPresent() || !timeout.isPositive()) {
      return result;
    }
    Semaphore wakeUps = add(topic);
    try {
      while (true) {
        wakeUps.drainPermits();
        if (closed) {
          throw new IllegalStateException(CallExecutor.CLOSED);
        }
        index.watch(topic);
        result = check.get();
        long endNs =
            System.nanoTime()
                + Math.min(deadlineNs - System.nanoTime(), Notices.WATCH_LIFETIME.toNanos());
        if (result.isPresent() || System.nanoTime() - deadlineNs >= 0) {
          return result;
        }
        var _ =
            Threads.uninterruptibly(
                () -> wakeUps.tryAcquire(endNs - System.nanoTime(), TimeUnit.NANOSECONDS));
      }
    } finally {
      remove(topic, wakeUps);
    }
  }

  private synchronized Semaphore add(Topic topic) {
    Semaphore wakeUps = new Semaphore(0);
    waiting.computeIfAbsent(topic, _ -> new HashSet<>()).add(wakeUps);
    return wakeUps;
  }

  private synchronized void remove(Topic topic, Semaphore wakeUps) {
    waiting.computeIfPresent(topic, (_, all) -> all.remove(wakeUps) && all.isEmpty() ? null : all);
  }

  /** Makes all waits throw, and asks the poller to end. */
  void stop() {
    closed = true;
    poller.stop();
    wakeAll();
  }

  /** Waits for the poller. Call it after closing the index, on which that is blocked. */
  void join() {
    poller.close();
  }
}
