package io.muster.store;

import java.util.AbstractList;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The values of one column: those of the rows that have its key or index, nulls included. Rows that
 * lack it take no room, so the columns of some rows are together no larger than the rows.
 */
final class ColumnValues {
  /** How far below the root a column may lie. */
  static final int MAX_DEPTH = 32;

  /** The number of all rows, with or without a value here. */
  final int rowCount;

  /** The rows that have a value, in order. */
  final List<Integer> rows = new ArrayList<>();

  /** Their values. */
  final List<@Nullable Object> values = new ArrayList<>();

  private ColumnValues(int rowCount) {
    this.rowCount = rowCount;
  }

  /** Returns a column in which every row has a value. */
  static ColumnValues of(List<?> all) {
    ColumnValues column = new ColumnValues(all.size());
    all.forEach(value -> column.add(column.rows.size(), value));
    return column;
  }

  static String path(String parent, String key) {
    String escaped = key.replaceAll("[\\\\.\\[]", "\\\\$0");
    return parent.isEmpty() ? escaped : parent + "." + escaped;
  }

  static String path(String parent, int index) {
    return parent + "[" + index + "]";
  }

  private void add(int row, @Nullable Object value) {
    rows.add(row);
    values.add(value);
  }

  /** Returns the values that are not null. */
  List<Object> present() {
    return values.stream().filter(Objects::nonNull).<Object>map(Objects::requireNonNull).toList();
  }

  /** Splits maps by their keys, in the order in which the rows first have them. */
  Map<String, ColumnValues> byKey() {
    Map<String, ColumnValues> children = new LinkedHashMap<>();
    for (int i = 0; i < values.size(); i++) {
      int row = rows.get(i);
      if (values.get(i) instanceof Map<?, ?> map) {
        map.forEach(
            (key, item) ->
                children
                    .computeIfAbsent(String.valueOf(key), _ -> new ColumnValues(rowCount))
                    .add(row, item));
      }
    }
    return children;
  }

  /** Splits lists by index. */
  List<ColumnValues> byIndex() {
    List<ColumnValues> children = new ArrayList<>();
    for (int i = 0; i < values.size(); i++) {
      int index = 0;
      for (Object item : values.get(i) instanceof List<?> list ? list : List.of()) {
        if (index == children.size()) {
          children.add(new ColumnValues(rowCount));
        }
        children.get(index++).add(rows.get(i), item);
      }
    }
    return children;
  }

  /** Returns the length of the list in each of all rows, which is zero where there is none. */
  List<Integer> lengths() {
    return new Lengths(
        rowCount,
        rows,
        values.stream().map(value -> value instanceof List<?> list ? list.size() : 0).toList());
  }

  private static final class Lengths extends AbstractList<Integer> {
    private final int rowCount;
    private final List<Integer> rows;
    private final List<Integer> lengths;

    Lengths(int rowCount, List<Integer> rows, List<Integer> lengths) {
      this.rowCount = rowCount;
      this.rows = rows;
      this.lengths = lengths;
    }

    @Override
    public Integer get(int row) {
      int position = Collections.binarySearch(rows, Objects.checkIndex(row, rowCount));
      return position < 0 ? 0 : lengths.get(position);
    }

    @Override
    public int size() {
      return rowCount;
    }
  }
}
