package io.muster.store.node;

import static java.util.Objects.requireNonNull;

import io.muster.formats.Payload;
import io.muster.store.data.RequestType;
import io.muster.store.index.Entry;
import io.muster.store.index.Ticket;
import io.muster.store.net.ConnectionServer;
import io.muster.store.net.DataConnection;
import io.muster.store.node.BlockTable.Block;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Answers the requests on a node's data port. {@link RequestType} describes them. */
record RequestHandler(BlockTable blocks, BlockReserver reserver, BlockCollector collector)
    implements ConnectionServer.Handler {
  /** A part of a copy that a client has asked for. The block is null if it has been freed. */
  private record Part(@Nullable Block block, long offset, long length) {}

  @Override
  public void serve(DataConnection connection) throws IOException {
    while (true) {
      Decoder in = connection.receive();
      connection.send(
          switch (in.getEnum(RequestType.class)) {
            case HELLO -> new Encoder().putLong(blocks.node());
            case USAGE -> new Encoder().putLong(usedBytes());
            case RESERVE ->
                reserver
                    .reserve(
                        Ticket.decode(in),
                        in.getList(Entry.MAX_BATCH, this::getSize),
                        in.getBoolean())
                    .encode();
            case FILL -> fill(connection, in.getList(Entry.MAX_BATCH, Decoder::getLong));
            case READ ->
                new Encoder()
                    .putBoolean(read(connection, in.getList(Entry.MAX_BATCH, this::getPart)));
          });
    }
  }

  private long usedBytes() {
    collector.collectIfPossible();
    return blocks.allocator().usedBytes();
  }

  private long getSize(Decoder in) {
    long size = in.getLong();
    if (size < 0 || size > blocks.allocator().capacity()) {
      throw new WireException("a reservation of " + size + " bytes");
    }
    return size;
  }

  private Encoder fill(DataConnection connection, List<Long> stamps) throws IOException {
    for (long stamp : stamps) {
      Block block = blocks.beginFill(stamp);
      if (block == null) {
        throw new IOException("a block that is no longer reserved");
      }
      try {
        connection.read(blocks.valueOf(block));
      } finally {
        blocks.endFill(stamp);
      }
    }
    return new Encoder();
  }

  private Part getPart(Decoder in) {
    Part part = new Part(blocks.find(in.getLong()), in.getLong(), in.getLong());
    if (part.offset < 0
        || part.length < 0
        || (part.block != null && part.length > part.block.size() - part.offset)) {
      throw new WireException("a read beyond the value");
    }
    return part;
  }

  /**
   * Sends parts of copies, and returns whether the copies outlasted the read. The blocks are not
   * locked meanwhile, so a stalled reader holds no memory.
   */
  private boolean read(DataConnection connection, List<Part> parts) throws IOException {
    if (parts.stream().anyMatch(part -> part.block == null)) {
      return false;
    }
    List<MemorySegment> bytes =
        parts.stream()
            .map(
                part ->
                    blocks.valueOf(requireNonNull(part.block)).asSlice(part.offset, part.length))
            .toList();
    connection.send(new Encoder().putBoolean(true));
    if (bytes.size() == 1) {
      connection.write(bytes.getFirst());
    } else {
      connection.write(Payload.join(bytes.stream().map(Payload::of).toList()));
    }
    return parts.stream().allMatch(part -> blocks.holds(requireNonNull(part.block)));
  }
}
