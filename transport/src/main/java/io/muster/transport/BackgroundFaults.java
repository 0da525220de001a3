package io.muster.transport;

import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * What has gone wrong on one process's background threads, which have no caller to throw to.
 *
 * <p>A <em>shortage</em> of heap, threads or file descriptors is usually the program's doing, and
 * passes. The thread goes on, and whatever it failed to do is repeated later, like a lost message.
 * Any other throwable is <em>fatal</em>: the rank must leave at once, so that its peers see a crash
 * and not a silence.
 */
public final class BackgroundFaults {
  private static final long PAUSE_NS = TimeUnit.MILLISECONDS.toNanos(20);

  private final HeapWatch heap = new HeapWatch();
  private volatile @Nullable Throwable fatal;
  private volatile @Nullable Throwable shortage;
  private volatile Runnable listener = () -> {};

  /** Sets what is run after a fatal fault or a shortage, on the thread that has met it. */
  public void onFault(Runnable listener) {
    this.listener = listener;
  }

  /** Runs a thread's whole task. If it runs out of memory, it is started again after a pause. */
  public void supervise(Runnable task) {
    while (!tryToRun(task) && fatal == null) {
      LockSupport.parkNanos(PAUSE_NS);
    }
  }

  /** Runs a task, and returns whether it ended without a fault. It needs no memory of its own. */
  public boolean tryToRun(Runnable task) {
    try {
      awaitHeap();
      task.run();
      return true;
    } catch (Throwable e) {
      report(e);
      return false;
    }
  }

  /** Notes a throwable of either kind. After a lack of heap, it returns when there is some. */
  public void report(Throwable cause) {
    if (cause instanceof OutOfMemoryError) {
      awaitHeap();
    } else if (fatal == null) {
      fatal = cause;
      listener.run();
    }
  }

  /**
   * Returns whether the heap is full, and it is still worth waiting for the program to free some.
   */
  public boolean isHeapFull() {
    return heap.isFull();
  }

  /**
   * Waits while the heap is full. Each allocation that fails would cost the program a full
   * collection, and a class whose initializer fails can never be used again.
   */
  public void awaitHeap() {
    while (heap.isFull()) {
      LockSupport.parkNanos(PAUSE_NS);
    }
  }

  /**
   * Notes that a socket, a link or a thread could not be made, if the cause is a shortage. Returns
   * whether it is.
   */
  public boolean onShortage(Throwable cause) {
    boolean isShortage = cause instanceof OutOfMemoryError || lacksDescriptors(cause);
    if (isShortage) {
      shortage = cause;
      listener.run();
    }
    return isShortage;
  }

  /** Returns whether a throwable, or one of its causes, is the system's EMFILE or ENFILE. */
  public static boolean lacksDescriptors(@Nullable Throwable thrown) {
    return thrown != null
        && (String.valueOf(thrown.getMessage()).contains("Too many open files")
            || lacksDescriptors(thrown.getCause()));
  }

  /** Returns a sentence that names the limit behind a shortage, and how to raise it. */
  public static String explain(Throwable shortage) {
    return lacksDescriptors(shortage)
        ? "This process has too many open files. A rank needs two for each peer and a dozen more,"
            + " beside the program's. Raise the limit with `ulimit -n`."
        : "This process cannot get a thread or memory for a connection ("
            + shortage
            + "). Raise the limit that this names; for threads it is `ulimit -u`.";
  }

  public @Nullable Throwable fatal() {
    return fatal;
  }

  /** Returns the latest shortage that has not been taken, if there is one. */
  public @Nullable Throwable shortage() {
    return shortage;
  }

  /** Returns the latest shortage since the last call, if there was one. */
  public @Nullable Throwable takeShortage() {
    Throwable latest = shortage;
    shortage = null;
    return latest;
  }
}
