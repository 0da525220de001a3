package io.muster.store;

import static java.util.Objects.requireNonNull;

import io.muster.store.data.Payload;
import io.muster.store.format.TensorFormat;
import io.muster.transport.wire.Decoder;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.IntFunction;
import java.util.function.IntToLongFunction;
import org.jspecify.annotations.Nullable;

/** Turns a stored value back into rows. It reads only the columns and the rows that are wanted. */
final class RowReader {
  private static final ValueLayout.OfLong LONG =
      ValueLayout.JAVA_LONG_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);
  private static final ValueLayout.OfInt INT =
      ValueLayout.JAVA_INT.withOrder(ByteOrder.LITTLE_ENDIAN);
  private static final int MAX_PATHS_NAMED = 20;

  /**
   * Consecutive rows that can be fetched in one read.
   *
   * @param index the position of the first in the result
   * @param row the position of the first in the stored value
   */
  private record RowRange(int index, int row, int count) {}

  private final Payload value;
  private final long bodyAt;
  private final int rowCount;
  private final StoredColumn root;

  RowReader(Payload value) {
    this.value = value;
    int length = fetch(0, Integer.BYTES).get(INT, 0);
    Objects.checkIndex(length, StoredColumn.MAX_MANIFEST_BYTES + 1);
    Decoder manifest = new Decoder(fetch(Integer.BYTES, length).toArray(ValueLayout.JAVA_BYTE));
    bodyAt = Integer.BYTES + (long) length;
    rowCount = manifest.getInt(0, (int) Math.min(Integer.MAX_VALUE, value.size()));
    root = StoredColumn.decode(manifest, 0);
  }

  private MemorySegment fetch(long offset, long length) {
    Objects.checkFromIndexSize(offset, length, value.size());
    MemorySegment bytes = TensorFormat.allocate(length);
    if (length > 0) {
      value.read(offset, bytes);
    }
    return bytes;
  }

  /** Returns the rows at these indices with only these fields. Null stands for all. */
  @SuppressWarnings("unchecked")
  List<@Nullable Map<String, @Nullable Object>> read(
      @Nullable Collection<String> fields, @Nullable List<Integer> rows) {
    Set<StoredColumn> wanted = Collections.newSetFromMap(new IdentityHashMap<>());
    Set<String> paths = new LinkedHashSet<>();
    select(root, "", fields == null ? null : Set.copyOf(fields), wanted, paths);
    for (String field : fields == null ? List.<String>of() : fields) {
      if (!paths.contains(field) && rowCount > 0) {
        throw new IllegalArgumentException(
            "The rows have no field %s. Their fields %s %s."
                .formatted(
                    field,
                    paths.size() > MAX_PATHS_NAMED ? "include" : "are",
                    paths.stream().limit(MAX_PATHS_NAMED).toList()));
      }
    }
    List<?> all =
        Arrays.asList(read(root, wanted, rangesOf(rows), rows == null ? rowCount : rows.size()));
    return (List<@Nullable Map<String, @Nullable Object>>) all;
  }

  /**
   * Adds to {@code wanted} the columns below this one that are a requested field, contain one or
   * lie in one, and adds all their paths to {@code paths}. Returns whether this column is wanted.
   */
  private static boolean select(
      StoredColumn column,
      String path,
      @Nullable Set<String> fields,
      Set<StoredColumn> wanted,
      Set<String> paths) {
    boolean any = fields == null;
    for (int i = 0; i < column.children().size(); i++) {
      StoredColumn child = column.children().get(i);
      String own =
          column.kind() == Column.Kind.DICT
              ? NestedValues.path(path, child.name())
              : NestedValues.path(path, i);
      paths.add(own);
      if (select(
          child, own, fields == null || fields.contains(own) ? null : fields, wanted, paths)) {
        wanted.add(child);
        any = true;
      }
    }
    return any;
  }

  private List<RowRange> rangesOf(@Nullable List<Integer> rows) {
    if (rows == null) {
      return List.of(new RowRange(0, 0, rowCount));
    }
    List<RowRange> ranges = new ArrayList<>();
    int index = 0;
    for (int row : rows) {
      if (row < 0 || row >= rowCount) {
        throw new IllegalArgumentException(
            "There is no row %d: the value has %d rows.".formatted(row, rowCount));
      }
      RowRange last =
          !ranges.isEmpty() && ranges.getLast().row + ranges.getLast().count == row
              ? ranges.removeLast()
              : new RowRange(index, row, 0);
      ranges.add(new RowRange(last.index, last.row, last.count + 1));
      index++;
    }
    return ranges;
  }

  private @Nullable Object[] read(
      StoredColumn column, Set<StoredColumn> wanted, List<RowRange> ranges, int count) {
    @Nullable Object[] values = new Object[count];
    ranges.forEach(range -> readOwn(column, range, values));
    for (int i = 0; i < column.children().size(); i++) {
      StoredColumn child = column.children().get(i);
      @Nullable Object[] items =
          wanted.contains(child) ? read(child, wanted, ranges, count) : new Object[0];
      for (int row = 0; row < items.length; row++) {
        if (items[row] != NestedValues.MISSING) {
          insert(requireNonNull(values[row]), child.name(), i, items[row]);
        }
      }
    }
    return values;
  }

  @SuppressWarnings("unchecked")
  private static void insert(Object container, String key, int index, @Nullable Object item) {
    if (container instanceof Map) {
      ((Map<String, @Nullable Object>) container).put(key, item);
    } else {
      List<@Nullable Object> list = (List<@Nullable Object>) container;
      // Nulls take the place of earlier items that were not requested.
      list.addAll(Collections.nCopies(index - list.size(), null));
      list.add(item);
    }
  }

  /** Reads a leaf's values, or makes the empty dicts or lists of another column. */
  private void readOwn(StoredColumn column, RowRange range, @Nullable Object[] values) {
    MemorySegment states = fetch(bodyAt + column.statesAt() + range.row, range.count);
    IntFunction<@Nullable Object> present =
        switch (column.kind()) {
          case DICT -> _ -> new LinkedHashMap<>();
          case LIST -> _ -> new ArrayList<>();
          case LEAF -> cellsOf(column, range);
        };
    for (int i = 0; i < range.count; i++) {
      byte state = states.get(ValueLayout.JAVA_BYTE, i);
      values[range.index + i] =
          state == StoredColumn.PRESENT
              ? present.apply(i)
              : state == StoredColumn.NULL ? null : NestedValues.MISSING;
    }
  }

  private IntFunction<@Nullable Object> cellsOf(StoredColumn leaf, RowRange range) {
    IntToLongFunction start;
    if (leaf.codec() == Codec.NDARRAY) {
      start = i -> ((long) range.row + i) * CellFormat.SCALAR_BYTES;
    } else {
      MemorySegment table =
          fetch(
              bodyAt + leaf.tableAt() + (long) range.row * Long.BYTES,
              (range.count + 1L) * Long.BYTES);
      start = i -> table.getAtIndex(LONG, i);
    }
    long first = start.applyAsLong(0);
    MemorySegment cells =
        fetch(bodyAt + leaf.cellsAt() + first, start.applyAsLong(range.count) - first);
    return i -> {
      long from = start.applyAsLong(i);
      return CellFormat.read(
          leaf.codec(), cells.asSlice(from - first, start.applyAsLong(i + 1) - from));
    };
  }
}
