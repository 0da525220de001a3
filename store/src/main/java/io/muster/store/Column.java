package io.muster.store;

import io.muster.core.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The structure that {@link TensorStore#putRows} finds in a list of rows: a tree with a column for
 * each place in them. Its paths, such as {@code obs.image} or {@code steps[0].reward}, name the
 * fields to get back. In a path, a key's {@code .}, {@code [} and {@code \} follow a backslash.
 */
public final class Column {
  /** The type of a column's values. Nulls and missing values do not affect it. */
  public enum Kind {
    /** Maps with strings for keys. It has a child for each key. */
    DICT,
    /** Lists of maps, lists, tensors or arrays. It has a child for each index. */
    LIST,
    /** Anything else, which a {@link Codec} stores. */
    LEAF
  }

  /**
   * The most keys or indices that a column is split into. With more, the children would mostly be
   * too small to be worth a column each, so the column becomes a leaf.
   */
  private static final int MAX_CHILDREN = 1024;

  private final String path;
  private final Kind kind;
  private final List<String> keys;
  private final List<Integer> lengths;
  private final List<Column> children;
  private final @Nullable Codec codec;
  private final @Nullable String refusal;

  private Column(
      String path, Kind kind, List<String> keys, List<Integer> lengths, List<Column> children) {
    this.path = path;
    this.kind = kind;
    this.keys = keys;
    this.lengths = lengths;
    this.children = children;
    codec = null;
    refusal = null;
  }

  private Column(String path, Codec codec, @Nullable String refusal) {
    this.path = path;
    kind = Kind.LEAF;
    keys = List.of();
    lengths = List.of();
    children = List.of();
    this.codec = codec;
    this.refusal = refusal;
  }

  /**
   * Returns the structure of values, of which any may be null.
   *
   * @param path that of the root, which for stored rows is empty
   * @throws IllegalArgumentException if they are nested too deeply
   */
  public static Column infer(String path, List<?> values) {
    return infer(path, ColumnValues.of(values), 0);
  }

  private static Column infer(String path, ColumnValues values, int depth) {
    if (depth > ColumnValues.MAX_DEPTH) {
      throw new IllegalArgumentException(
          "The rows are nested more than %d deep at %s. Flatten them, and see that none contains itself."
              .formatted(ColumnValues.MAX_DEPTH, path));
    }
    List<Object> present = values.present();
    List<Column> children = new ArrayList<>();
    if (!present.isEmpty() && present.stream().allMatch(Column::isDict)) {
      Map<String, ColumnValues> byKey = values.byKey();
      if (byKey.size() <= MAX_CHILDREN) {
        byKey.forEach(
            (key, items) -> children.add(infer(ColumnValues.path(path, key), items, depth + 1)));
        return new Column(
            path, Kind.DICT, List.copyOf(byKey.keySet()), List.of(), List.copyOf(children));
      }
    } else if (!present.isEmpty() && present.stream().allMatch(Column::isListOfContainers)) {
      values
          .byIndex()
          .forEach(
              items ->
                  children.add(infer(ColumnValues.path(path, children.size()), items, depth + 1)));
      return new Column(path, Kind.LIST, List.of(), values.lengths(), List.copyOf(children));
    }
    return leaf(path, present);
  }

  private static boolean isDict(@Nullable Object value) {
    return value instanceof Map<?, ?> map && map.keySet().stream().allMatch(CellFormat::isText);
  }

  private static boolean isListOfContainers(@Nullable Object value) {
    return value instanceof List<?> list
        && list.size() <= MAX_CHILDREN
        && list.stream().allMatch(item -> item == null || isContainer(item));
  }

  private static boolean isContainer(Object item) {
    return item instanceof Map
        || item instanceof List
        || item instanceof Tensor
        || item.getClass().isArray();
  }

  /** Returns the values as one leaf, with the codec that they would get. */
  static Column leaf(String path, List<?> values) {
    List<Object> present = ColumnValues.of(values).present();
    if (present.isEmpty()) {
      return new Column(path, Codec.PICKLE_RAGGED_FALLBACK, "it has only nulls");
    }
    Codec codec =
        Stream.of(Codec.values())
            .filter(each -> present.stream().allMatch(value -> CellFormat.fits(each, value)))
            .findFirst()
            .orElseThrow();
    List<String> types = present.stream().map(Column::typeOf).distinct().toList();
    String refusal =
        switch (codec) {
          case RAGGED_TENSOR ->
              types.size() == 1
                  ? null
                  : "it mixes " + String.join(" and ", types) + ". Give them one dtype";
          case PICKLE_RAGGED_FALLBACK ->
              "no codec takes its %s. A field holds tensors, or byte arrays, or arrays of numbers, or what JSON could, with whole Unicode text and strings for keys. A list or map that is split into fields has at most %d"
                  .formatted(String.join(" and ", types), MAX_CHILDREN);
          default -> null;
        };
    return new Column(path, codec, refusal);
  }

  private static String typeOf(Object value) {
    return value instanceof Tensor tensor
        ? tensor.dtype() + " tensors"
        : value.getClass().getTypeName();
  }

  public String path() {
    return path;
  }

  public Kind kind() {
    return kind;
  }

  /** Returns a dict's keys, in the order in which the rows first have them. */
  public List<String> keys() {
    return keys;
  }

  /** Returns a list's length in each row, which is zero where there is none. */
  public List<Integer> lengths() {
    return lengths;
  }

  /** Returns a column for each key or index. */
  public List<Column> children() {
    return children;
  }

  /** Returns this column and all below it, each before its children. */
  public Stream<Column> stream() {
    return Stream.concat(Stream.of(this), children.stream().flatMap(Column::stream));
  }

  /** Returns a leaf's codec. Other columns have none. */
  public Optional<Codec> codec() {
    return Optional.ofNullable(codec);
  }

  /**
   * Returns why no codec accepts a leaf, if none does. One that has only nulls is stored even so.
   */
  public Optional<String> refusal() {
    return Optional.ofNullable(refusal);
  }

  @Override
  public String toString() {
    return path + ": " + (kind == Kind.LEAF ? codec : children);
  }
}
