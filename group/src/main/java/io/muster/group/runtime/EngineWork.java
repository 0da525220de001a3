package io.muster.group.runtime;

import io.muster.core.Work;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Nulls;
import io.muster.core.internal.Operation;
import io.muster.group.GroupOperations;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/** An operation, as its caller sees it. */
final class EngineWork<T> implements Work<T> {
  private final ProgressEngine engine;
  private final GroupOperations group;
  private final Operation<T> operation;

  EngineWork(ProgressEngine engine, GroupOperations group, Operation<T> operation) {
    this.engine = engine;
    this.group = group;
    this.operation = operation;
  }

  @Override
  public T await() {
    return await(Durations.FOREVER_NS);
  }

  @Override
  public T await(Duration limit) {
    return await(Durations.toNanos(Nulls.refuse("limit", limit)));
  }

  private T await(long limitNs) {
    return operation.isDone() ? operation.result() : engine.await(group, operation, limitNs);
  }

  @Override
  public boolean isDone() {
    return operation.isDone();
  }

  @Override
  public boolean cancel() {
    return !operation.isDone() && engine.cancel(group, operation);
  }

  @Override
  public CompletableFuture<T> future() {
    return engine.future(operation);
  }

  @Override
  public String toString() {
    return operation + (isDone() ? " (done)" : " (under way)");
  }
}
