package io.muster.core;

import io.muster.core.internal.Ranks;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Which of a group's slots are filled. */
public final class View {
  private final long epoch;
  private final int size;
  private final List<Integer> active;

  /** Creates a view. Programs get theirs from a group. */
  public View(long epoch, int size, Collection<Integer> active) {
    this.epoch = epoch;
    this.size = size;
    this.active = Ranks.sorted(active);
  }

  /** Returns this view's number. A group's first view is 0. */
  public long epoch() {
    return epoch;
  }

  /** Returns the number of slots, filled or not. */
  public int size() {
    return size;
  }

  /** Returns the ranks of the filled slots, in ascending order. */
  public List<Integer> active() {
    return active;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof View that
        && epoch == that.epoch
        && size == that.size
        && active.equals(that.active);
  }

  @Override
  public int hashCode() {
    return Objects.hash(epoch, size, active);
  }

  @Override
  public String toString() {
    return "View[epoch=" + epoch + ", size=" + size + ", active=" + active + "]";
  }
}
