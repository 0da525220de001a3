package io.muster.store.cluster;

import io.muster.store.net.DataConnection;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/** Sends any number of short records as messages of a bounded size. An empty message ends them. */
final class PagedRecords {
  private final DataConnection connection;
  private final List<byte[]> page = new ArrayList<>();
  private long bytes;

  private PagedRecords(DataConnection connection) {
    this.connection = connection;
  }

  /** Sends the records that a source gives to its argument. */
  static void write(DataConnection connection, int pageBytes, Consumer<Consumer<Encoder>> source)
      throws IOException {
    PagedRecords out = new PagedRecords(connection);
    try {
      source.accept(
          record -> {
            if (out.bytes >= pageBytes) {
              out.flush();
            }
            out.page.add(record.toByteArray());
            out.bytes += out.page.getLast().length;
          });
      if (!out.page.isEmpty()) {
        out.flush();
      }
      out.flush();
    } catch (UncheckedIOException e) {
      throw e.getCause();
    }
  }

  private void flush() {
    try {
      connection.send(new Encoder().putList(page, (record, out) -> out.putBytes(record)));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    page.clear();
    bytes = 0;
  }

  static void read(DataConnection connection, Consumer<Decoder> sink) throws IOException {
    List<byte[]> records;
    do {
      records =
          connection.receive().getList(Integer.MAX_VALUE, in -> in.getBytes(Integer.MAX_VALUE));
      records.forEach(record -> sink.accept(new Decoder(record)));
    } while (!records.isEmpty());
  }
}
