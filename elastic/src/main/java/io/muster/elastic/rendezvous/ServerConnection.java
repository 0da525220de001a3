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

/** One connection to what may be a rendezvous server, read from a thread that may block. */
final class ServerConnection implements Connection.Listener {
  /** What the connection brought. */
  sealed interface Event {}

  record Opened(Connection connection) implements Event {}

  record Replied(Decoder message) implements Event {}

  /** The visitor has something new to say, or is closing. */
  record Woken() implements Event {}

  record Ended(@Nullable Throwable cause) implements Event {}

  private final BlockingQueue<Event> events = new LinkedBlockingQueue<>();
  private volatile @Nullable Connection connection;
  private volatile boolean abandoned;

  ServerConnection(EventLoop loop, InetSocketAddress address) {
    loop.dial(address, this);
  }

  /** Returns the next news, or null if none comes in time. */
  @Nullable Event next(long withinNs) {
    return Threads.<@Nullable Event>uninterruptibly(
        () -> events.poll(withinNs, TimeUnit.NANOSECONDS));
  }

  /** Returns whether a connection was made, but the other end has not shown that it is Muster. */
  boolean isAwaitingHandshake() {
    Connection open = connection;
    return open != null && !open.isProven();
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
