package io.muster.store;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;
import java.util.Objects;

/**
 * A column of a stored list of rows. The value is the length of the manifest (4 bytes), the
 * manifest (the number of rows, then the root column), and the body.
 *
 * <p>In the body, a column has a state for each row that has its key or index. Unless that is every
 * row, the numbers of those rows come before the states, in 4 bytes each. A leaf's cells follow,
 * one for each state. Unless they all have one length, a table of where each starts, and where the
 * last ends, follows those.
 *
 * <p>Exported files hold these bytes, so a change needs a new version of {@link ExportManifest}.
 *
 * @param name its key in its parent, if that is a dict
 * @param count how many rows have it
 * @param statesAt where in the body its row states start
 * @param cellsAt where in the body a leaf's cells start
 * @param tableAt where in the body a leaf's table of cell offsets starts
 */
record StoredColumn(
    String name,
    Column.Kind kind,
    Codec codec,
    int count,
    long statesAt,
    long cellsAt,
    long tableAt,
    List<StoredColumn> children) {
  static final int MAX_MANIFEST_BYTES = 16 << 20;

  static final byte NULL = 1;
  static final byte PRESENT = 2;

  void encode(Encoder out) {
    out.putString(name)
        .putEnum(kind)
        .putEnum(codec)
        .putInt(count)
        .putLong(statesAt)
        .putLong(cellsAt)
        .putLong(tableAt)
        .putList(children, StoredColumn::encode);
  }

  static StoredColumn decode(Decoder in, int depth) {
    Objects.checkIndex(depth, ColumnValues.MAX_DEPTH + 1);
    return new StoredColumn(
        in.getString(MAX_MANIFEST_BYTES),
        in.getEnum(Column.Kind.class),
        in.getEnum(Codec.class),
        in.getInt(0, Integer.MAX_VALUE),
        in.getLong(),
        in.getLong(),
        in.getLong(),
        in.getList(_ -> decode(in, depth + 1)));
  }
}
