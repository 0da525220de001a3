package io.muster;

import io.muster.core.View;
import io.muster.core.internal.Log;
import io.muster.core.internal.Threads;
import java.lang.System.Logger.Level;
import java.util.List;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The program's listeners to one group's view. It passes each new view on to them, off the engine's
 * lock.
 */
final class ViewListeners implements Consumer<View> {
  /**
   * The thread that calls the listeners of a root group and its subgroups. It starts with the first
   * listener.
   */
  static final class Caller implements AutoCloseable {
    private volatile @Nullable Thread thread;
    private final ThreadPoolExecutor executor =
        new ThreadPoolExecutor(
            1,
            1,
            0,
            TimeUnit.SECONDS,
            new LinkedBlockingQueue<>(),
            task -> thread = Threads.daemon("view-listener", task),
            new ThreadPoolExecutor.DiscardPolicy());

    /** Waits for the calls that are due, unless one of them is closing the group. */
    @Override
    public void close() {
      executor.shutdown();
      Thread started = thread;
      if (started != null && !started.equals(Thread.currentThread())) {
        Threads.join(started);
      }
    }
  }

  private final Caller caller;
  private volatile List<Consumer<View>> listeners = List.of();

  ViewListeners(Caller caller) {
    this.caller = caller;
  }

  /** Returns the listeners of a new subgroup. */
  ViewListeners forSubgroup() {
    return new ViewListeners(caller);
  }

  synchronized void add(Consumer<View> listener) {
    caller.executor.prestartCoreThread();
    listeners = Stream.concat(listeners.stream(), Stream.of(listener)).toList();
  }

  @Override
  public void accept(View view) {
    for (Consumer<View> listener : listeners) {
      caller.executor.execute(() -> call(listener, view));
    }
  }

  private static void call(Consumer<View> listener, View view) {
    try {
      listener.accept(view);
    } catch (RuntimeException | Error e) {
      Log.log(Level.WARNING, "A listener given to onViewChange threw, on " + view + ".", e);
    }
  }
}
