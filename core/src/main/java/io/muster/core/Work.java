package io.muster.core;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/**
 * An operation that is under way. It progresses whether or not anyone waits for it, and its tensors
 * belong to it until it is done. An interrupt does not end a wait; the thread keeps its flag.
 *
 * @param <T> the operation's result
 */
public interface Work<T> {
  /** Waits until the operation has ended, and returns its result or throws its failure. */
  T await();

  /**
   * Waits like {@link #await()}, but no longer than the limit.
   *
   * @throws OperationTimeoutException if the limit passes first. That ends only the wait: the
   *     operation goes on, as {@link #isDone} shows.
   */
  T await(Duration limit);

  /** Returns whether the operation has ended, well or badly. Never blocks. */
  boolean isDone();

  /**
   * Returns a future of the result. Its callbacks may block and may use the group. Cancelling it
   * does not affect the operation.
   */
  CompletableFuture<T> future();

  /**
   * Withdraws a receive that no message has matched, so that the next message goes to the next
   * receive. The receive then ends with a {@link java.util.concurrent.CancellationException}.
   *
   * @return false if a message has matched it, if it has ended, or if it is not a receive. It is
   *     then not affected.
   */
  default boolean cancel() {
    return false;
  }
}
