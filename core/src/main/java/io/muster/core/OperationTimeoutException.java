package io.muster.core;

import io.muster.core.internal.Ranks;
import java.util.Collection;
import java.util.List;

/** An operation, or a wait for one, passed its deadline. */
public final class OperationTimeoutException extends MusterException {
  private final List<Integer> missing;

  /** Creates an exception about the given ranks. */
  public OperationTimeoutException(String message, Collection<Integer> missing) {
    super(message);
    this.missing = Ranks.sorted(missing);
  }

  /** Returns the ranks that were waited for, in ascending order. */
  public List<Integer> missing() {
    return missing;
  }
}
