package io.muster;

import io.muster.core.Work;
import io.muster.core.internal.Operation;
import io.muster.group.GroupOperations;
import io.muster.group.runtime.ProgressEngine;
import io.muster.group.runtime.RankSession;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A group, and the session whose engine runs it.
 *
 * @param subgroup null for the root group, whose object changes when the rank is admitted
 */
record GroupHandle(RankSession session, @Nullable GroupOperations subgroup) {
  GroupOperations group() {
    return subgroup != null ? subgroup : session.node().group();
  }

  ProgressEngine engine() {
    return session.engine();
  }

  <T> Work<T> start(Operation<T> operation) {
    return engine().start(group(), List.of(operation)).getFirst();
  }
}
