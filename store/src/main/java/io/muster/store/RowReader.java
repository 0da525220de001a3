package io.muster.store;

import static java.util.Objects.requireNonNull;

import io.muster.formats.Payload;
import io.muster.store.format.TensorFormat;
import io.muster.transport.wire.Decoder;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.IntFunction;
import java.util.function.IntToLongFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Turns a stored value back into rows. It reads only the columns and the rows that are wanted. */
final class RowReader {
  private static final ValueLayout.OfLong LONG =
      ValueLayout.JAVA_LONG_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);
  private static final ValueLayout.OfInt INT =
      ValueLayout.JAVA_INT.withOrder(ByteOrder.LITTLE_ENDIAN);
  private static final int MAX_PATHS_NAMED = 20;

  /**
   * One wanted row in one column.
   *
   * @param index its position in the result
   * @param cell its position among the column's states and cells
   */
  private record Pick(int index, int cell) {}

  /**
   * The wanted rows.
   *
   * @param all their picks in a column that every row has
   * @param byRow the same picks, by row
   */
  private record Selection(List<Pick> all, Map<Integer, List<Pick>> byRow) {}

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
    Selection selection =
        selectionOf(rows == null ? IntStream.range(0, rowCount).boxed().toList() : rows);
    Map<Integer, @Nullable Object> values = read(root, wanted, selection);
    List<?> all =
        Arrays.asList(selection.all.stream().map(pick -> values.get(pick.index)).toArray());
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
              ? ColumnValues.path(path, child.name())
              : ColumnValues.path(path, i);
      paths.add(own);
      if (select(
          child, own, fields == null || fields.contains(own) ? null : fields, wanted, paths)) {
        wanted.add(child);
        any = true;
      }
    }
    return any;
  }

  private Selection selectionOf(List<Integer> rows) {
    List<Pick> picks = new ArrayList<>();
    for (int row : rows) {
      if (row < 0 || row >= rowCount) {
        throw new IllegalArgumentException(
            "There is no row %d: the value has %d rows.".formatted(row, rowCount));
      }
      picks.add(new Pick(picks.size(), row));
    }
    return new Selection(picks, picks.stream().collect(Collectors.groupingBy(Pick::cell)));
  }

  /** Returns the picks of the wanted rows that have a column. */
  private List<Pick> picksIn(StoredColumn column, Selection selection) {
    if (column.count() == rowCount) {
      return selection.all;
    }
    long length = (long) column.count() * Integer.BYTES;
    MemorySegment rows = fetch(bodyAt + column.statesAt() - length, length);
    List<Pick> picks = new ArrayList<>();
    for (int cell = 0; cell < column.count(); cell++) {
      for (Pick pick : selection.byRow.getOrDefault(rows.getAtIndex(INT, cell), List.of())) {
        picks.add(new Pick(pick.index, cell));
      }
    }
    return picks;
  }

  /** Returns a column's values, by their positions in the result. */
  private Map<Integer, @Nullable Object> read(
      StoredColumn column, Set<StoredColumn> wanted, Selection selection) {
    Map<Integer, @Nullable Object> values = new HashMap<>();
    List<Pick> picks = picksIn(column, selection);
    for (int start = 0, end = 1; start < picks.size(); end++) {
      if (end == picks.size() || picks.get(end).cell != picks.get(end - 1).cell + 1) {
        readOwn(column, picks.subList(start, end), values);
        start = end;
      }
    }
    for (int i = 0; i < column.children().size() && !values.isEmpty(); i++) {
      StoredColumn child = column.children().get(i);
      int position = i;
      if (wanted.contains(child)) {
        read(child, wanted, selection)
            .forEach(
                (index, item) ->
                    insert(requireNonNull(values.get(index)), child.name(), position, item));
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

  /** Reads consecutive cells of a leaf, or makes the empty dicts or lists of another column. */
  private void readOwn(StoredColumn column, List<Pick> run, Map<Integer, @Nullable Object> values) {
    int first = run.getFirst().cell;
    MemorySegment states = fetch(bodyAt + column.statesAt() + first, run.size());
    IntFunction<@Nullable Object> present =
        switch (column.kind()) {
          case DICT -> _ -> new LinkedHashMap<>();
          case LIST -> _ -> new ArrayList<>();
          case LEAF -> cellsOf(column, first, run.size());
        };
    for (int i = 0; i < run.size(); i++) {
      values.put(
          run.get(i).index,
          states.get(ValueLayout.JAVA_BYTE, i) == StoredColumn.PRESENT ? present.apply(i) : null);
    }
  }

  private IntFunction<@Nullable Object> cellsOf(StoredColumn leaf, int firstCell, int count) {
    IntToLongFunction start;
    if (leaf.codec() == Codec.NDARRAY) {
      start = i -> ((long) firstCell + i) * CellFormat.SCALAR_BYTES;
    } else {
      MemorySegment table =
          fetch(bodyAt + leaf.tableAt() + (long) firstCell * Long.BYTES, (count + 1L) * Long.BYTES);
      start = i -> table.getAtIndex(LONG, i);
    }
    long first = start.applyAsLong(0);
    MemorySegment cells = fetch(bodyAt + leaf.cellsAt() + first, start.applyAsLong(count) - first);
    return i -> {
      long from = start.applyAsLong(i);
      return CellFormat.read(
          leaf.codec(), cells.asSlice(from - first, start.applyAsLong(i + 1) - from));
    };
  }
}
