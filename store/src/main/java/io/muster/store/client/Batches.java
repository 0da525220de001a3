package io.muster.store.client;

import io.muster.store.index.Index;
import java.util.ArrayList;
import java.util.List;
import java.util.function.ToLongFunction;

/** Groups small values, so that they share their round trips. A large value stays alone. */
public final class Batches {
  private static final long MAX_BYTES = 4 << 20;

  private Batches() {}

  /** Returns the items in order, in consecutive groups. */
  public static <T> List<List<T>> of(List<T> items, ToLongFunction<T> size) {
    List<List<T>> batches = new ArrayList<>();
    int start = 0;
    long bytes = 0;
    for (int i = 0; i < items.size(); i++) {
      long next = size.applyAsLong(items.get(i));
      if (i > start && (i - start == Index.PAGE || bytes + next > MAX_BYTES)) {
        batches.add(items.subList(start, i));
        start = i;
        bytes = 0;
      }
      bytes += next;
    }
    if (start < items.size()) {
      batches.add(items.subList(start, items.size()));
    }
    return batches;
  }
}
