package io.muster.store;

import io.muster.formats.Payload;
import io.muster.transport.wire.Encoder;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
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
    writer.write("", Column.infer("", rows), ColumnValues.of(rows)).encode(manifest);
    byte[] bytes = manifest.toByteArray();
    if (bytes.length > StoredColumn.MAX_MANIFEST_BYTES) {
      throw new IllegalArgumentException(
          "The rows have too many fields: their names and places take over 16 MiB. Put them under"
              + " several keys.");
    }
    return new PayloadBuilder()
        .number(bytes.length, Integer.BYTES)
        .bytes(bytes)
        .bytes(writer.body.toPayload())
        .toPayload();
  }

  private StoredColumn write(String name, Column column, ColumnValues own) {
    if (own.rows.size() < own.rowCount) {
      own.rows.forEach(row -> body.number(row, Integer.BYTES));
    }
    long statesAt = body.size();
    own.values.forEach(value -> body.tag(value == null ? StoredColumn.NULL : StoredColumn.PRESENT));
    long cellsAt = body.size();
    long tableAt = column.kind() == Column.Kind.LEAF ? writeCells(column, own.values) : cellsAt;
    List<StoredColumn> children = new ArrayList<>();
    Iterator<Column> columns = column.children().iterator();
    switch (column.kind()) {
      case DICT ->
          own.byKey().forEach((key, items) -> children.add(write(key, columns.next(), items)));
      case LIST -> own.byIndex().forEach(items -> children.add(write("", columns.next(), items)));
      case LEAF -> {}
    }
    Codec codec = column.codec().orElse(Codec.PICKLE_RAGGED_FALLBACK);
    return new StoredColumn(
        name, column.kind(), codec, own.rows.size(), statesAt, cellsAt, tableAt, children);
  }

  /**
   * Writes a leaf's cells and then the table of their offsets, and returns where that table starts.
   */
  private long writeCells(Column leaf, List<?> values) {
    if (leaf.refusal().isPresent() && values.stream().anyMatch(Objects::nonNull)) {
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
      if (value != null) {
        CellFormat.write(codec, value, body);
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
