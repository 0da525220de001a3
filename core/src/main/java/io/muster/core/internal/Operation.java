package io.muster.core.internal;

import static java.util.Objects.requireNonNull;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;
import org.jspecify.annotations.Nullable;

/**
 * Something a rank was asked to do, which ends once. Only the thread that holds the engine's lock
 * may change it. Any thread may read how it ended.
 *
 * @param <T> its result
 */
public abstract class Operation<T> {
  /** Hears of the end of the operations that were started for it, just before anyone else. */
  public interface Recorder {
    void onEnded(Operation<?> operation);
  }

  private static final VarHandle DONE;

  static {
    try {
      DONE = MethodHandles.lookup().findVarHandle(Operation.class, "done", boolean.class);
    } catch (ReflectiveOperationException e) {
      throw new ExceptionInInitializerError(e);
    }
  }

  @SuppressWarnings("UnusedVariable") // Used through DONE.
  private boolean done;

  private @Nullable T result;
  private @Nullable RuntimeException failure;
  private @Nullable Runnable listener;

  private @Nullable Recorder recorder;

  /** What threads wait on for its end, under the engine's lock. Null until one has. */
  private @Nullable Condition ended;

  private boolean stamped;
  private long startNs;
  private boolean blocked;
  private long blockedSinceNs;

  /** Notes that the program has asked for it. */
  public final void start(Recorder recorder) {
    if (this.recorder != recorder) {
      this.recorder = recorder;
    }
    stamped = false;
    blocked = false;
  }

  /** Notes that a thread has stopped to wait for it, unless one has before. */
  public final void onBlocked(long nowNs) {
    if (!blocked) {
      blocked = true;
      blockedSinceNs = nowNs;
    }
  }

  public final boolean hasBlocked() {
    return blocked;
  }

  public final long blockedSinceNs() {
    return blockedSinceNs;
  }

  /** Gives it its start time, unless it has one. */
  public final void stamp(long nowNs) {
    if (!stamped) {
      stamped = true;
      startNs = nowNs;
    }
  }

  public final boolean isStamped() {
    return stamped;
  }

  public final long startNs() {
    return startNs;
  }

  /** Returns whether it has ended. */
  public final boolean isDone() {
    return (boolean) DONE.getAcquire(this);
  }

  /** Ends it well. */
  public final void succeed(T result) {
    this.result = result;
    end();
  }

  /** Ends it badly. */
  public final void fail(RuntimeException failure) {
    this.failure = failure;
    end();
  }

  /** Is called as it ends, so that a record of it keeps no tensor alive. */
  protected void forgetTensors() {}

  private void end() {
    forgetTensors();
    if (recorder != null) {
      recorder.onEnded(this);
    }
    DONE.setRelease(this, true);
    if (ended != null) {
      ended.signalAll();
    }
    if (listener != null) {
      listener.run();
    }
  }

  /** Makes one that has ended, and that nobody else has seen, as new. */
  protected final void reset() {
    done = false;
    result = null;
    failure = null;
    listener = null;
    ended = null;
  }

  /** Returns the condition that is signalled when it ends. The argument is the engine's lock. */
  public final Condition ended(Lock lock) {
    if (ended == null) {
      ended = lock.newCondition();
    }
    return ended;
  }

  /** Adds something brief to run when it ends. It must not have ended yet. */
  public final void whenDone(Runnable next) {
    Runnable first = listener;
    listener =
        first == null
            ? next
            : () -> {
              first.run();
              next.run();
            };
  }

  /** Returns the failure of an operation that has ended, if it has one. */
  public final @Nullable RuntimeException failure() {
    return failure;
  }

  /** Returns the result of an operation that has ended, or throws its failure. */
  public final T result() {
    if (failure != null) {
      // It was made on whichever thread drove the engine; the caller's stack says more.
      failure.fillInStackTrace();
      throw failure;
    }
    return requireNonNull(result);
  }
}
