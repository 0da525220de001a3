package io.muster.store.node;

import io.muster.core.MusterException;
import io.muster.store.data.DataConnection;
import io.muster.store.data.RequestType;
import io.muster.store.node.BlockTable.Block;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.lang.System.Logger.Level;
import org.jspecify.annotations.Nullable;

/** Answers the requests on one connection until it ends. {@link RequestType} describes them. */
final class RequestHandler implements Runnable {

  private final BlockTable blocks;
  private final Evictor evictor;
  private final DataConnection connection;
  private @Nullable Block reserved;

  RequestHandler(BlockTable blocks, Evictor evictor, DataConnection connection) {

    this.blocks = blocks;
    this.evictor = evictor;
    this.connection = connection;
  }

  @Override
  public void run() {
    try (connection) {
      while (true) {
        connection.send(answer(connection.receive()));
      }
    } catch (IOException | WireException | MusterException | IllegalStateException e) {
      System.getLogger("io.muster")
          .log(Level.DEBUG, "A connection to the store's node has ended.", e);
    } finally {
      if (reserved != null) {
        blocks.abandon(reserved);
      }
    }
  }

  private Encoder answer(Decoder in) throws IOException {
    return switch (in.getEnum(RequestType.class)) {
      case HELLO -> new Encoder().putLong(blocks.node()).putLong(blocks.allocator().usedBytes());
      case RESERVE ->
          reserve(
              in.getString(RequestType.MAX_KEY_BYTES), in.getLong(), in.getLong(), in.getBoolean());
      case FILL -> {
        connection.read(blocks.valueOf(reservation()));
        yield new Encoder();
      }
      case RELEASE -> {
        boolean kept = blocks.release(reservation(), in.getBoolean());
        reserved = null;
        yield new Encoder().putBoolean(kept);
      }
      case READ ->
          new Encoder().putBoolean(read(blocks.find(in.getLong()), in.getLong(), in.getLong()));
      case DROP -> {
        blocks.drop(in.getLong(), in.getLong());
        yield new Encoder();
      }
    };
  }

  private Block reservation() {
    if (reserved == null) {
      throw new WireException("no reservation");
    }
    return reserved;
  }

  private Encoder reserve(String key, long size, long usedUs, boolean mayEvict) {
    if (reserved != null || size < 0 || size > blocks.allocator().capacity()) {
      throw new WireException("a second reservation, or one of " + size + " bytes");
    }
    reserved = mayEvict ? evictor.reserve(key, size, usedUs) : blocks.reserve(key, size, usedUs);
    Encoder answer = new Encoder().putBoolean(reserved != null);
    if (reserved != null) {
      reserved.copy().encode(answer);
    }
    return answer;
  }

  /**
   * Sends part of a copy, and returns whether the copy outlasted the read. The block is not locked
   * meanwhile, so a stalled reader holds no memory.
   */
  private boolean read(@Nullable Block block, long offset, long length) throws IOException {
    if (block == null) {
      return false;
    }
    if (offset < 0 || length < 0 || length > block.size() - offset) {
      throw new WireException("a read beyond the value");
    }
    connection.send(new Encoder().putBoolean(true));
    connection.write(blocks.valueOf(block).asSlice(offset, length));
    return blocks.holds(block);
  }
}
