package io.muster.store;

import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Steps from a dict or list column to a child column: gives the child's path, and its value in each
 * row.
 */
final class NestedValues {
  /** How far below the root a column may lie. */
  static final int MAX_DEPTH = 32;

  /** Stands for a key or an index that a row does not have, which is not the same as null. */
  static final Object MISSING = new Object();

  private NestedValues() {}

  static String path(String parent, String key) {
    String escaped = key.replaceAll("[\\\\.\\[]", "\\\\$0");
    return parent.isEmpty() ? escaped : parent + "." + escaped;
  }

  static String path(String parent, int index) {
    return parent + "[" + index + "]";
  }

  /** Returns each row's value under a key. */
  static List<?> child(List<?> rows, String key) {
    return rows.stream()
        .<@Nullable Object>map(
            row -> row instanceof Map<?, ?> map && map.containsKey(key) ? map.get(key) : MISSING)
        .toList();
  }

  /** Returns each row's item at an index. */
  static List<?> child(List<?> rows, int index) {
    return rows.stream()
        .<@Nullable Object>map(
            row -> row instanceof List<?> list && index < list.size() ? list.get(index) : MISSING)
        .toList();
  }

  /** Returns whether a row has a value other than null. */
  static boolean isPresent(@Nullable Object value) {
    return value != null && value != MISSING;
  }
}
