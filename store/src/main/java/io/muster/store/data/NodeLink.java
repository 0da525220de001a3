package io.muster.store.data;

import io.muster.store.index.NodeInfo;
import io.muster.store.index.ReplicaRef;
import io.muster.transport.control.EventLoop;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.net.ConnectException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** This process's connections to one node, and its mapping of that node's pool. Thread-safe. */
public final class NodeLink implements AutoCloseable {
  private static final int MAX_IDLE_CONNECTIONS = 16;

  /** A request and its answer on one connection. */
  private interface Exchange<T> {
    T on(DataConnection connection) throws IOException;
  }

  private final NodeInfo info;
  private final EventLoop loop;
  private final Duration timeout;

  /** Null if values travel over the connections. */
  private final @Nullable PoolMapping mapping;

  /** All open connections, in use or idle. */
  private final Set<DataConnection> connections = new HashSet<>();

  private final Deque<DataConnection> idle = new ArrayDeque<>();

  /** The connections that are being opened, so that {@link #close} can cancel them. */
  private final Set<NodeConnector> connectors = ConcurrentHashMap.newKeySet();

  private boolean closed;

  /** Creates a link that connects when it is first used. It maps the pool if it may and can. */
  public NodeLink(NodeInfo info, EventLoop loop, Duration timeout, boolean mayMap) {
    this.info = info;
    this.loop = loop;
    this.timeout = timeout;
    mapping = mayMap && !info.folder().isEmpty() ? map(info) : null;
  }

  private static @Nullable PoolMapping map(NodeInfo info) {
    try {
      return new PoolMapping(
          ShmDirectory.folder(info.folder()).resolve(PoolMapping.FILE), info.capacity());
    } catch (IOException e) {
      // Either the node has just gone, or it can still be reached over TCP.
      return null;
    }
  }

  public NodeInfo info() {
    return info;
  }

  public boolean isMapped() {
    return mapping != null;
  }

  /** Returns an idle connection or a new one, for the caller alone to use. */
  private DataConnection acquire() throws IOException {
    NodeConnector connector = new NodeConnector();
    synchronized (this) {
      if (closed) {
        throw new IOException("it has left the store");
      }
      if (!idle.isEmpty()) {
        return idle.pop();
      }
      connectors.add(connector);
    }
    DataConnection connection;
    try {
      connection = connector.open(loop, info, timeout);
    } finally {
      connectors.remove(connector);
    }
    synchronized (this) {
      if (closed) {
        connection.close();
        throw new IOException("it has left the store");
      }
      connections.add(connection);
    }
    var _ = runOn(connection, this::hello);
    return connection;
  }

  /** Checks that the expected node answers, and returns the bytes that it has in use. */
  private long hello(DataConnection connection) throws IOException {
    Decoder answer = connection.request(Encoder.of(RequestType.HELLO));
    if (answer.getLong() != info.id()) {
      throw new ConnectException("another node has its port");
    }
    return answer.getLong();
  }

  /** Runs an exchange. If that fails, the connection is in an unknown state and is closed. */
  private <T> T runOn(DataConnection connection, Exchange<T> exchange) throws IOException {
    try {
      return exchange.on(connection);
    } catch (IOException | RuntimeException | Error e) {
      discard(connection);
      throw e;
    }
  }

  private <T> T call(Exchange<T> exchange) throws IOException {
    DataConnection connection = acquire();
    T result = runOn(connection, exchange);
    recycle(connection);
    return result;
  }

  private synchronized void recycle(DataConnection connection) {
    if (closed || idle.size() == MAX_IDLE_CONNECTIONS) {
      discard(connection);
    } else {
      idle.push(connection);
    }
  }

  private synchronized void discard(DataConnection connection) {
    connections.remove(connection);
    connection.close();
  }

  /** Returns the bytes that the node has in use. Throws {@link ConnectException} if it is dead. */
  public long hello() throws IOException {
    return call(this::hello);
  }

  /**
   * Fills the target from a copy. Returns false if the copy has been freed; the target's bytes are
   * then unspecified.
   */
  public boolean read(ReplicaRef copy, long offset, MemorySegment target) throws IOException {
    if (mapping != null) {
      return mapping.read(copy, offset, target);
    }
    Encoder request = Encoder.of(RequestType.READ).putLong(copy.stamp()).putLong(offset);
    return call(
        connection -> {
          if (!connection.request(request.putLong(target.byteSize())).getBoolean()) {
            return false;
          }
          connection.read(target);
          return connection.receive().getBoolean();
        });
  }

  /**
   * Asks the node to free a copy that has left the index, after a delay for the rest of its lease.
   */
  public void drop(ReplicaRef copy, long afterUs) throws IOException {
    Encoder request = Encoder.of(RequestType.DROP).putLong(copy.stamp()).putLong(afterUs);
    var _ = call(connection -> connection.request(request));
  }

  /** Reserves a block and writes a copy into it. Returns null if the node has no room. */
  public @Nullable Reservation write(String key, Payload value, long usedUs, boolean mayEvict)
      throws IOException {
    DataConnection connection = acquire();
    Encoder request = Encoder.of(RequestType.RESERVE).putString(key).putLong(value.size());
    request.putLong(usedUs).putBoolean(mayEvict);
    Decoder answer = runOn(connection, _ -> connection.request(request));
    if (!answer.getBoolean()) {
      recycle(connection);
      return null;
    }
    return runOn(
        connection, _ -> fill(new Reservation(connection, ReplicaRef.decode(answer)), value));
  }

  private Reservation fill(Reservation reservation, Payload value) throws IOException {
    if (mapping != null) {
      mapping.write(reservation.copy, value);
    } else {
      reservation.connection.send(Encoder.of(RequestType.FILL));
      reservation.connection.write(value);
      reservation.connection.receive();
    }
    return reservation;
  }

  /**
   * A copy that is written but not yet in the index. The node keeps its block for as long as the
   * connection is open, however slow the writer is.
   */
  public final class Reservation {
    private final DataConnection connection;
    private final ReplicaRef copy;

    private Reservation(DataConnection connection, ReplicaRef copy) {
      this.connection = connection;
      this.copy = copy;
    }

    public ReplicaRef copy() {
      return copy;
    }

    /**
     * Tells the node whether the index refers to the copy. Returns whether the node answered and
     * keeps the copy.
     */
    public boolean release(boolean indexed) {
      Encoder request = Encoder.of(RequestType.RELEASE).putBoolean(indexed);
      try {
        boolean kept = runOn(connection, _ -> connection.request(request).getBoolean());
        recycle(connection);
        return kept;
      } catch (IOException e) {
        return false;
      }
    }

    /** Closes the connection. The node later looks in the index to see whether to keep the copy. */
    public void abandon() {
      discard(connection);
    }
  }

  /**
   * Ends all calls. The pool is unmapped first, because the node may reuse a reserved block as soon
   * as its connection closes.
   */
  @Override
  public synchronized void close() {
    if (mapping != null && !closed) {
      mapping.close();
    }
    closed = true;
    connectors.forEach(NodeConnector::cancel);
    connections.forEach(DataConnection::close);
    idle.clear();
  }
}
