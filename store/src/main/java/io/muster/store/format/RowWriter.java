package io.muster.store.format;

import static java.util.Objects.requireNonNull;

import io.muster.store.Codec;
import io.muster.store.Column;
import io.muster.store.data.Payload;
import io.muster.transport.wire.Encoder;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.LongStream;

/** Turns rows into the value that {@link StoredColumn} describes. */
public final class RowWriter {
  private final PayloadBuilder body = new PayloadBuilder();

  private RowWriter() {}

  /**
   * Encodes rows. Throws {@link IllegalArgumentException}, naming the field, if a value has no
   * codec.
   */
  public static Payload encode(List<?> rows) {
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
    for (Column child : column.children()) {
      String key = column.kind() == Column.Kind.DICT ? column.keys().get(children.size()) : "";
      children.add(
          write(
              key,
              child,
              column.kind() == Column.Kind.DICT
                  ? NestedValues.child(values, key)
                  : NestedValues.child(values, children.size())));
    }
    return new StoredColumn(
        name,
        column.kind(),
        column.codec().orElse(Codec.PICKLE_RAGGED_FALLBACK),
        statesAt,
        cellsAt,
        tableAt,
        children);
  }

  /**
   * Writes a leaf's cells and then the table of their offsets, and returns where that table starts.
   */
  private long writeCells(Column leaf, List<?> values) {
    if (leaf.refusal().isPresent() && values.stream().anyMatch(NestedValues::isPresent)) {
      throw new IllegalArgumentException(
          "Cannot store %s: %s."
              .formatted(
                  leaf.path().isEmpty() ? "the rows" : "the field " + leaf.path(),
                  leaf.refusal().get()));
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
