package io.muster.group.diagnostics;

import io.muster.core.View;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Is told what a node does. It is called with the engine's lock held, so it must return quickly.
 */
public interface NodeObserver {
  void onWarning(String message);

  /** Returns whether it is worth making texts for {@link #onDebug}. */
  default boolean wantsDebug() {
    return false;
  }

  /** Is told of a step of the protocol, such as a decision or an admission. */
  default void onDebug(String message) {}

  /** Warns of an operation that has waited long. */
  default void onStall(String message) {
    onWarning(message);
  }

  /** An operation starts. Returns what is to be told of its end, or null if nobody is tracing. */
  default @Nullable Consumer<OperationRecord> onStart() {
    return null;
  }

  /** A group has decided on other members, or another size. */
  default void onView(String groupName, int rank, View view, String cause) {}
}
