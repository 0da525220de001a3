package io.muster.store.net;

import io.muster.core.internal.Threads;
import io.muster.transport.Addresses;
import io.muster.transport.control.EventLoop;
import io.muster.transport.link.Sockets;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketTimeoutException;
import java.net.UnknownHostException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** This process's connections to one port, which are opened as they are needed. Thread-safe. */
public final class ConnectionPool implements AutoCloseable {
  /** The most connections in use at once. Each costs the other end a thread. */
  private static final int MAX_CONNECTIONS = 32;

  /** A request and its answer on one connection. */
  public interface Exchange<T extends @Nullable Object> {
    T on(DataConnection connection) throws IOException;
  }

  private final EventLoop loop;
  private final InetSocketAddress address;

  /** Runs first on every new connection. */
  private final Exchange<?> greeting;

  private final Semaphore permits = new Semaphore(MAX_CONNECTIONS);

  /** All open connections, in use or idle. */
  private final Set<DataConnection> connections = new HashSet<>();

  private final Deque<DataConnection> idle = new ArrayDeque<>();

  /** The connections that are being opened, so that {@link #close} can cancel them. */
  private final Set<Connector> connectors = ConcurrentHashMap.newKeySet();

  private boolean closed;

  public ConnectionPool(EventLoop loop, InetSocketAddress address) {
    this(loop, address, _ -> true);
  }

  public ConnectionPool(EventLoop loop, InetSocketAddress address, Exchange<?> greeting) {
    this.loop = loop;
    this.address = address;
    this.greeting = greeting;
  }

  /** Returns an address as users write it. */
  public static String format(InetSocketAddress address) {
    return Sockets.format(Addresses.literal(address.getAddress()), address.getPort());
  }

  /** Looks up an address that has the form {@code host:port}. */
  public static InetSocketAddress resolve(String address) throws UnknownHostException {
    int colon = address.lastIndexOf(':');
    return new InetSocketAddress(
        InetAddress.getByName(address.substring(0, colon)),
        Integer.parseInt(address.substring(colon + 1)));
  }

  /** Runs an exchange, in which the other end may stall for no longer than the timeout. */
  public <T extends @Nullable Object> T call(Duration timeout, Exchange<T> exchange)
      throws IOException {
    DataConnection connection = acquire(timeout);
    boolean finished = false;
    try {
      T result = exchange.on(connection);
      finished = true;
      return result;
    } finally {
      release(connection, finished);
    }
  }

  /**
   * Returns a connection for the caller alone to use, and then to {@link #release}. Throws {@link
   * ConnectException} only if the process that had the port has gone.
   */
  public DataConnection acquire(Duration timeout) throws IOException {
    if (!Threads.uninterruptibly(
        () -> permits.tryAcquire(timeout.toMillis(), TimeUnit.MILLISECONDS))) {
      throw new SocketTimeoutException("no answer");
    }
    try {
      DataConnection connection = takeIdle();
      if (connection == null) {
        connection = open(timeout);
      }
      connection.setTimeout(timeout);
      return connection;
    } catch (IOException | RuntimeException | Error e) {
      permits.release();
      throw e;
    }
  }

  /** Broken connections are skipped, so that no request is in doubt because of an earlier reset. */
  private synchronized @Nullable DataConnection takeIdle() {
    while (!idle.isEmpty() && idle.peek().isBroken()) {
      discard(idle.pop());
    }
    return idle.poll();
  }

  private DataConnection open(Duration timeout) throws IOException {
    Connector connector = new Connector();
    connectors.add(connector);
    DataConnection connection;
    try {
      checkOpen();
      connection = connector.open(loop, address, timeout);
    } finally {
      connectors.remove(connector);
    }
    try {
      synchronized (this) {
        checkOpen();
        connections.add(connection);
      }
      connection.setTimeout(timeout);
      var _ = greeting.on(connection);
      return connection;
    } catch (IOException | RuntimeException | Error e) {
      discard(connection);
      throw e;
    }
  }

  private synchronized void checkOpen() throws IOException {
    if (closed) {
      throw new IOException("it has left the store");
    }
  }

  /**
   * Takes a connection back.
   *
   * @param finished whether its exchange ended. If not, its state is unknown and it is closed
   */
  public synchronized void release(DataConnection connection, boolean finished) {
    permits.release();
    if (finished && !closed) {
      idle.push(connection);
    } else {
      discard(connection);
    }
  }

  private synchronized void discard(DataConnection connection) {
    connections.remove(connection);
    connection.close();
  }

  /** Ends all calls. */
  @Override
  public synchronized void close() {
    closed = true;
    connectors.forEach(Connector::cancel);
    connections.forEach(DataConnection::close);
    idle.clear();
  }
}
