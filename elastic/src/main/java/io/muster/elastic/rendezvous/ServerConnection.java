package io.muster.elastic.rendezvous;

import io.muster.core.internal.Threads;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Decoder;
import java.net.InetSocketAddress;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * One connection to what may be a rendezvous server, whose events are queued for the {@link
 * Rendezvous} thread.
 */
final class ServerConnection implements Connection.Listener {
  /** Something that the rendezvous thread must react to. */
  sealed interface Event {}

  /** The handshake is done: the other end is Muster, and has the same secret. */
  record Opened(Connection connection) implements Event {}

  /** The server has sent a {@link ServerReply}. */
  record Replied(Decoder message) implements Event {}

  /** This process has a new registration to send, or is closing. */
  record Woken() implements Event {}

  /** The connection has closed, or could not be made. */
  record Ended(@Nullable Throwable cause) implements Event {}

  private final BlockingQueue<Event> events = new LinkedBlockingQueue<>();
  private volatile @Nullable Connection connection;

  /** Whether {@link #end} has been called, perhaps before the connection was made. */
  private volatile boolean abandoned;

  ServerConnection(EventLoop loop, InetSocketAddress address) {
    loop.dial(address, this);
  }

  /** Returns the next event, or null if none comes in time. */
  @Nullable Event next(long withinNs) {
    return Threads.<@Nullable Event>uninterruptibly(
        () -> events.poll(withinNs, TimeUnit.NANOSECONDS));
  }

  /** Returns whether a connection was made, but the other end has not shown that it is Muster. */
  boolean isAwaitingHandshake() {
    Connection open = connection;
    return open != null && !open.knowsSecret();
  }

  boolean isProven() {
    Connection open = connection;
    return open != null && open.isProven();
  }

  void wake() {
    events.add(new Woken());
  }

  void end() {
    abandoned = true;
    Connection open = connection;
    if (open != null) {
      open.close();
    }
  }

  @Override
  public void onReached(Connection reached) {
    connection = reached;
    if (abandoned) {
      reached.close();
    }
  }

  @Override
  public void onProven(Connection proven) {
    events.add(new Opened(proven));
  }

  @Override
  public void onMessage(Connection from, Decoder message) {
    events.add(new Replied(message));
  }

  @Override
  public void onClosed(Connection closed, @Nullable Throwable cause) {
    events.add(new Ended(cause));
  }
}
