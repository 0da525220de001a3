package io.muster.store;

import static java.util.Objects.requireNonNull;

import io.muster.store.data.Payload;
import io.muster.transport.wire.Encoder;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.LongStream;

/** Turns rows into the value that {@link StoredColumn} describes. */
final class RowWriter {
  private final PayloadBuilder body = new PayloadBuilder();

  private RowWriter() {}

  /**
   * Encodes rows. Throws {@link IllegalArgumentException}, naming the field, if a value has no
   * codec.
   */
  static Payload encode(List<?> rows) {
    RowWriter writer = new RowWriter();
    Encoder manifest = new Encoder().putInt(rows.size());
    writer.write("", Column.infer("", rows), rows).encode(manifest);
    byte[] bytes = manifest.toByteArray();
    if (bytes.length > StoredColumn.MAX_MANIFEST_BYTES) {
      throw new IllegalArgumentException(
          "The rows have too many fields: their names and places take over 16 MiB. Put them under several keys.");
    }
    return new PayloadBuilder()
        .number(bytes.length, Integer.BYTES)
        .bytes(bytes)
        .bytes(writer.body.toPayload())
        .toPayload();
  }

  private StoredColumn write(String name, Column column, List<?> values) {
    long statesAt = body.size();
    for (Object value : values) {
      body.tag(
          value == null
              ? StoredColumn.NULL
              : value == NestedValues.MISSING ? StoredColumn.MISSING : StoredColumn.PRESENT);
    }
    long cellsAt = body.size();
    long tableAt = column.kind() == Column.Kind.LEAF ? writeCells(column, values) : cellsAt;
    List<StoredColumn> children = new ArrayList<>();
    for (int i = 0; i < column.children().size(); i++) {
      boolean dict = column.kind() == Column.Kind.DICT;
      String key = dict ? column.keys().get(i) : "";
      List<?> items = dict ? NestedValues.child(values, key) : NestedValues.child(values, i);
      children.add(write(key, column.children().get(i), items));
    }
    Codec codec = column.codec().orElse(Codec.PICKLE_RAGGED_FALLBACK);
    return new StoredColumn(name, column.kind(), codec, statesAt, cellsAt, tableAt, children);
  }

  /**
   * Writes a leaf's cells and then the table of their offsets, and returns where that table starts.
   */
  private long writeCells(Column leaf, List<?> values) {
    if (leaf.refusal().isPresent() && values.stream().anyMatch(NestedValues::isPresent)) {
      String what = leaf.path().isEmpty() ? "the rows" : "the field " + leaf.path();
      throw new IllegalArgumentException(
          "Cannot store " + what + ": " + leaf.refusal().get() + ".");
    }
    Codec codec = leaf.codec().orElseThrow();
    boolean fixed = codec == Codec.NDARRAY;
    long cellsAt = body.size();
    LongStream.Builder starts = LongStream.builder();
    for (Object value : values) {
      starts.add(body.size() - cellsAt);
      if (NestedValues.isPresent(value)) {
        CellFormat.write(codec, requireNonNull(value), body);
      } else if (fixed) {
        body.bytes(new byte[CellFormat.SCALAR_BYTES]);
      }
    }
    long tableAt = body.size();
    if (!fixed) {
      starts.add(tableAt - cellsAt).build().forEach(start -> body.number(start, Long.BYTES));
    }
    return tableAt;
  }
}
