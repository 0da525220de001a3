package io.muster.store.data;

import io.muster.formats.Payload;
import io.muster.store.index.NodeInfo;
import io.muster.store.index.ReplicaRef;
import io.muster.store.index.Ticket;
import io.muster.store.net.ConnectionPool;
import io.muster.store.net.DataConnection;
import io.muster.store.net.Timeouts;
import io.muster.transport.control.EventLoop;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.net.ConnectException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * This process's connections to one node's data port, and its mapping of that node's pool.
 * Thread-safe.
 */
public final class NodeLink implements AutoCloseable {
  /** A part of a copy. */
  public record Part(ReplicaRef copy, long offset, long length) {}

  private final ConnectionPool connections;
  private final Duration timeout;

  /** Null if values travel over the connections. */
  private final @Nullable PoolMapping mapping;

  private final AtomicBoolean closed = new AtomicBoolean();
  private volatile NodeInfo info;

  /** Whether the last request to the node failed. */
  private volatile boolean failing;

  /** Creates a link that connects when it is first used. It maps the pool if it may and can. */
  public NodeLink(NodeInfo info, EventLoop loop, Duration timeout, boolean mayMap) {
    this.info = info;
    this.timeout = timeout;
    long id = info.id();
    connections = new ConnectionPool(loop, info.address(), connection -> hello(connection, id));
    mapping = mayMap && !info.folder().isEmpty() ? map(info) : null;
  }

  private static @Nullable PoolMapping map(NodeInfo info) {
    try {
      return new PoolMapping(ShmDirectory.folder(info.folder()), info.capacity());
    } catch (IOException e) {
      // Either the node has just gone, or it can still be reached over TCP.
      return null;
    }
  }

  public NodeInfo info() {
    return info;
  }

  public void update(NodeInfo now) {
    info = now;
  }

  public boolean isMapped() {
    return mapping != null;
  }

  /** Returns whether the last request failed, so that other nodes should be tried first. */
  public boolean isFailing() {
    return failing;
  }

  private static boolean hello(DataConnection connection, long id) throws IOException {
    if (connection.request(Encoder.of(RequestType.HELLO)).getLong() != id) {
      throw new ConnectException("another node has its port");
    }
    return true;
  }

  private <T> T call(Duration patience, ConnectionPool.Exchange<T> exchange) throws IOException {
    try {
      T result = connections.call(Timeouts.min(timeout, patience), exchange);
      failing = false;
      return result;
    } catch (IOException e) {
      failing = true;
      throw e;
    }
  }

  /** Checks that the node answers. Throws {@link ConnectException} if it is dead. */
  public void probe() throws IOException {
    var _ = connections.call(Timeouts.PROBE, connection -> hello(connection, info.id()));
  }

  public long usedBytes() throws IOException {
    return call(
        Timeouts.REQUEST,
        connection -> connection.request(Encoder.of(RequestType.USAGE)).getLong());
  }

  /**
   * Fills the target from parts of copies, end to end. Returns false if any copy has been freed;
   * the target's bytes are then unspecified.
   */
  public boolean read(List<Part> parts, MemorySegment target) throws IOException {
    if (mapping != null) {
      long done = 0;
      for (Part part : parts) {
        if (!mapping.read(part.copy, part.offset, target.asSlice(done, part.length))) {
          return false;
        }
        done += part.length;
      }
      return true;
    }
    Encoder request =
        Encoder.of(RequestType.READ)
            .putList(
                parts,
                (part, out) ->
                    out.putLong(part.copy.stamp()).putLong(part.offset).putLong(part.length));
    return call(
        Timeouts.REQUEST,
        connection -> {
          if (!connection.request(request).getBoolean()) {
            return false;
          }
          connection.read(target);
          return connection.receive().getBoolean();
        });
  }

  /**
   * Reserves blocks, which the node keeps for as long as the ticket is open. That can take long,
   * because the node may have to get memory for them.
   */
  public Grant reserve(Ticket ticket, List<Long> sizes, boolean mayEvict) throws IOException {
    Encoder request = Encoder.of(RequestType.RESERVE);
    ticket.encode(request);
    request.putLongs(sizes).putBoolean(mayEvict);
    return call(timeout, connection -> Grant.decode(connection.request(request)));
  }

  /** Takes the lock under which the blocks of a ticket are filled. */
  public WriterLocks.Held lock(Ticket ticket) throws IOException {
    WriterLocks.Held held = mapping == null ? () -> {} : mapping.locks().tryLock(ticket);
    if (held == null) {
      throw new IOException("it is taking its block back");
    }
    return held;
  }

  /** Writes values into reserved blocks. Some thread must hold their {@link #lock} meanwhile. */
  public void fill(List<ReplicaRef> blocks, List<Payload> values) throws IOException {
    if (mapping != null) {
      for (int i = 0; i < blocks.size(); i++) {
        mapping.write(blocks.get(i), values.get(i));
      }
      return;
    }
    Encoder request =
        Encoder.of(RequestType.FILL).putList(blocks, (block, out) -> out.putLong(block.stamp()));
    var _ =
        call(
            timeout,
            connection -> {
              connection.send(request);
              connection.write(Payload.join(values));
              return connection.receive();
            });
  }

  /** Ends all calls. */
  @Override
  public void close() {
    if (!closed.getAndSet(true) && mapping != null) {
      mapping.close();
    }
    connections.close();
  }
}
