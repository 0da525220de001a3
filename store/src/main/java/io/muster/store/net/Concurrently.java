package io.muster.store.net;

import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.Function;

/**
 * Runs tasks that mostly wait, such as probes, so that a silent node holds up none of the others.
 */
public final class Concurrently {
  private Concurrently() {}

  /** Returns the result for each item, once all are there. */
  public static <A, T> List<T> map(Collection<A> items, Function<A, T> task) {
    List<CompletableFuture<T>> results =
        items.stream()
            .map(
                item ->
                    CompletableFuture.supplyAsync(
                        () -> task.apply(item), Thread::startVirtualThread))
            .toList();
    try {
      return results.stream().map(CompletableFuture::join).toList();
    } catch (CompletionException e) {
      throw causeOf(e);
    }
  }

  /**
   * Returns what a task on another thread threw, for this thread to throw. Throws it if it is an
   * error.
   */
  public static RuntimeException causeOf(CompletionException failure) {
    if (failure.getCause() instanceof Error error) {
      throw error;
    }
    return failure.getCause() instanceof RuntimeException cause ? cause : failure;
  }
}
