package io.muster;

import io.muster.core.Work;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Operation;
import io.muster.group.engine.Engine;
import io.muster.group.engine.Incarnation;
import io.muster.group.node.Seat;
import java.util.List;
import java.util.function.Supplier;

/** A seat in a group, and the incarnation whose engine runs it. */
record Handle(Incarnation incarnation, Seat seat) {
  static Handle top(Incarnation incarnation) {
    return new Handle(incarnation, incarnation.node());
  }

  Engine engine() {
    return incarnation.engine();
  }

  <T> T run(Operation<T> operation) {
    return engine().run(seat, operation);
  }

  <T> Work<T> start(Operation<T> operation) {
    return engine().start(seat, List.of(operation)).getFirst();
  }

  /** Has the seat start something, and waits for its result. */
  <T> T await(Supplier<Operation<T>> starter) {
    return engine().await(seat, starter, Durations.FOREVER_NS);
  }
}
