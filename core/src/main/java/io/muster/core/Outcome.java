package io.muster.core;

import io.muster.core.internal.Ranks;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** How a collective ended. It is equal on every rank that took part. */
public final class Outcome {
  private final long epoch;
  private final List<Integer> contributors;

  /** Creates an outcome. Programs get theirs from a collective. */
  public Outcome(long epoch, Collection<Integer> contributors) {
    this.epoch = epoch;
    this.contributors = Ranks.sorted(contributors);
  }

  /** Returns the epoch of the view in which the collective ran. */
  public long epoch() {
    return epoch;
  }

  /** Returns the ranks that took part in the result, in ascending order. */
  public List<Integer> contributors() {
    return contributors;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Outcome that
        && epoch == that.epoch
        && contributors.equals(that.contributors);
  }

  @Override
  public int hashCode() {
    return Objects.hash(epoch, contributors);
  }

  @Override
  public String toString() {
    return "Outcome[epoch=" + epoch + ", contributors=" + contributors + "]";
  }
}
