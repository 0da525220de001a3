package io.muster;

import io.muster.core.Work;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Operation;
import io.muster.group.engine.ProgressEngine;
import io.muster.group.engine.RankSession;
import io.muster.group.node.GroupOperations;
import java.util.List;
import java.util.function.Supplier;

/** A seat in a group, and the incarnation whose engine runs it. */
record GroupHandle(RankSession incarnation, GroupOperations group) {
  static GroupHandle top(RankSession incarnation) {
    return new GroupHandle(incarnation, incarnation.node());
  }

  ProgressEngine engine() {
    return incarnation.engine();
  }

  <T> T run(Operation<T> operation) {
    return engine().run(group, operation);
  }

  <T> Work<T> start(Operation<T> operation) {
    return engine().start(group, List.of(operation)).getFirst();
  }

  /** Has the seat start something, and waits for its result. */
  <T> T await(Supplier<Operation<T>> starter) {
    return engine().await(group, starter, Durations.FOREVER_NS);
  }
}
