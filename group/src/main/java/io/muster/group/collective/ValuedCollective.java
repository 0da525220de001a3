package io.muster.group.collective;

import io.muster.core.Outcome;
import io.muster.core.internal.Operation;
import java.util.function.Function;

/**
 * A collective that returns what it has received, rather than its {@link Outcome}.
 *
 * @param <T> what it returns
 */
public final class ValuedCollective<T> extends Operation<T> {
  private final CollectiveOp collective;

  ValuedCollective(CollectiveOp collective, Function<Outcome, T> result) {
    this.collective = collective;
    collective.whenDone(
        () -> {
          RuntimeException failure = collective.failure();
          if (failure != null) {
            fail(failure);
          } else {
            succeed(result.apply(collective.result()));
          }
        });
  }

  /** Returns the collective inside one of these, and any other operation as it is. */
  public static Operation<?> unwrap(Operation<?> operation) {
    return operation instanceof ValuedCollective<?> valued ? valued.collective : operation;
  }

  @Override
  public String toString() {
    return collective.toString();
  }
}
