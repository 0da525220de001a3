package io.muster.group.engine;

import io.muster.core.Work;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Operation;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;

/** An operation, as its caller sees it. */
final class EngineWork<T> implements Work<T> {
  private final Engine engine;
  private final Operation<T> operation;

  EngineWork(Engine engine, Operation<T> operation) {
    this.engine = engine;
    this.operation = operation;
  }

  @Override
  public T await() {
    return await(Durations.FOREVER_NS);
  }

  @Override
  public T await(Duration limit) {
    return await(Durations.toNanos(limit));
  }

  private T await(long limitNs) {
    return operation.isDone() ? operation.result() : engine.await(_ -> operation, limitNs);
  }

  @Override
  public boolean isDone() {
    return operation.isDone();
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
