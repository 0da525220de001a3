package io.muster.store.node;

import io.muster.core.MusterException;
import io.muster.store.data.Pipe;
import io.muster.store.data.Request;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.lang.System.Logger.Level;
import org.jspecify.annotations.Nullable;

/** Answers the {@link Request}s on one connection, until that ends. */
final class RequestHandler implements Runnable {

  private final BlockTable shelf;
  private final Evictor evictor;
  private final Pipe pipe;
  private BlockTable.@Nullable Item reserved;

  RequestHandler(BlockTable shelf, Evictor evictor, Pipe pipe) {

    this.shelf = shelf;
    this.evictor = evictor;
    this.pipe = pipe;
  }

  @Override
  public void run() {
    try (pipe) {
      while (true) {
        pipe.send(answer(pipe.receive()));
      }
    } catch (IOException | WireException | MusterException | IllegalStateException e) {
      System.getLogger("io.muster")
          .log(Level.DEBUG, "A connection to the store's node has ended.", e);
    } finally {
      if (reserved != null) {
        shelf.abandon(reserved);
      }
    }
  }

  private Encoder answer(Decoder in) throws IOException {
    return switch (in.getEnum(Request.class)) {
      case HELLO -> new Encoder().putLong(shelf.node()).putLong(shelf.allocator().usedBytes());
      case RESERVE ->
          reserve(in.getString(Request.MAX_KEY_BYTES), in.getLong(), in.getLong(), in.getBoolean());
      case FILL -> {
        pipe.read(shelf.valueOf(reservation()));
        yield new Encoder();
      }
      case RELEASE -> {
        boolean kept = shelf.release(reservation(), in.getBoolean());
        reserved = null;
        yield new Encoder().putBoolean(kept);
      }
      case READ ->
          new Encoder().putBoolean(read(shelf.find(in.getLong()), in.getLong(), in.getLong()));
      case DROP -> {
        shelf.drop(in.getLong(), in.getLong());
        yield new Encoder();
      }
    };
  }

  private BlockTable.Item reservation() {
    if (reserved == null) {
      throw new WireException("no reservation");
    }
    return reserved;
  }

  private Encoder reserve(String key, long size, long usedUs, boolean mayEvict) {
    if (reserved != null || size < 0 || size > shelf.allocator().capacity()) {
      throw new WireException("a second reservation, or one of " + size + " bytes");
    }
    reserved = mayEvict ? evictor.reserve(key, size, usedUs) : shelf.reserve(key, size, usedUs);
    Encoder answer = new Encoder().putBoolean(reserved != null);
    if (reserved != null) {
      reserved.copy().encode(answer);
    }
    return answer;
  }

  /** Nothing keeps the copy meanwhile, so that a reader who stalls holds no memory. */
  private boolean read(BlockTable.@Nullable Item item, long offset, long length)
      throws IOException {
    if (item == null) {
      return false;
    }
    if (offset < 0 || length < 0 || length > item.size() - offset) {
      throw new WireException("a read beyond the value");
    }
    pipe.send(new Encoder().putBoolean(true));
    pipe.write(shelf.valueOf(item).asSlice(offset, length));
    return shelf.holds(item);
  }
}
