package io.muster.transport.control;

import io.muster.core.internal.Threads;
import io.muster.transport.PortRange;
import io.muster.transport.wire.Secret;
import io.muster.transport.wire.WireException;
import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.UnpooledByteBufAllocator;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFactory;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.ChannelOption;
import io.netty.channel.ConnectTimeoutException;
import io.netty.channel.ServerChannel;
import io.netty.channel.SingleThreadIoEventLoop;
import io.netty.channel.nio.NioIoHandler;
import java.io.IOException;
import java.net.ConnectException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** One daemon thread, and the connections and listening ports that it serves. */
public final class EventLoop implements AutoCloseable {
  /** A listening port. */
  public record Server(InetSocketAddress address, Runnable closer) {
    /** Frees the port. Accepted connections stay open. */
    public void close() {
      closer.run();
    }
  }

  private static final int CONNECT_TIMEOUT_MS = 5000;

  /** Messages are small and rare: pools would only cost start-up time and idle memory. */
  private static final ByteBufAllocator ALLOCATOR = new UnpooledByteBufAllocator(false);

  private final Secret secret;
  private final PendingHandshakes pendingHandshakes = new PendingHandshakes(this);
  private final SingleThreadIoEventLoop loop;
  private volatile @Nullable Thread thread;

  /** Creates a loop, on each of whose connections both ends prove the secret. */
  public EventLoop(Secret secret) {
    this.secret = secret;
    // Not an event loop group: ending one starts a thread of Netty's that is no daemon.
    ThreadFactory threads = task -> thread = Threads.daemon("control", task);
    loop = new SingleThreadIoEventLoop(null, threads, NioIoHandler.newFactory());
  }

  public Secret secret() {
    return secret;
  }

  /** Listens on one address, and the first of the ports that is free. */
  public Server listen(InetAddress address, PortRange ports, Connection.Listener listener)
      throws IOException {
    secret.checkMayUse(address);
    return ports.bind(port -> listen(new InetSocketAddress(address, port), listener));
  }

  private Server listen(InetSocketAddress address, Connection.Listener listener)
      throws IOException {
    ChannelFactory<ServerChannel> channels = () -> new Channels.Listening(address.getAddress());
    ChannelFuture bound =
        new ServerBootstrap()
            .group(loop)
            .channelFactory(channels)
            .option(ChannelOption.SO_REUSEADDR, true)
            .option(ChannelOption.ALLOCATOR, ALLOCATOR)
            .childOption(ChannelOption.ALLOCATOR, ALLOCATOR)
            .childHandler(initializer(channel -> accept(new Connection(channel, listener))))
            .bind(address);
    await(bound);
    if (!bound.isSuccess()) {
      throw bound.cause() instanceof IOException cause ? cause : new IOException(bound.cause());
    }
    Channel channel = bound.channel();
    return new Server((InetSocketAddress) channel.localAddress(), () -> await(channel.close()));
  }

  private void accept(Connection connection) {
    pendingHandshakes.add(connection);
    connection.startHandshake(secret, false);
  }

  /** Starts to connect. The listener's {@code onClosed} hears of a failure. */
  public void dial(InetSocketAddress address, Connection.Listener listener) {
    ChannelFactory<Channel> channels = Channels.Detachable::new;
    execute(
        () -> {
          ChannelFuture connected =
              new Bootstrap()
                  .group(loop)
                  .channelFactory(channels)
                  .disableResolver()
                  .option(ChannelOption.ALLOCATOR, ALLOCATOR)
                  .option(ChannelOption.CONNECT_TIMEOUT_MILLIS, CONNECT_TIMEOUT_MS)
                  .handler(initializer(_ -> {}))
                  .connect(address);
          Connection connection = new Connection(connected.channel(), listener);
          connected.addListener(
              _ -> {
                if (connected.isSuccess()) {
                  connection.startHandshake(secret, true);
                  listener.onReached(connection);
                } else {
                  listener.onClosed(connection, connected.cause());
                }
              });
        });
  }

  /**
   * Returns whether a dial that failed for this cause has shown that nobody listens on the port, or
   * a process that is not of this job.
   */
  public static boolean isRefusal(@Nullable Throwable cause) {
    return cause instanceof WireException
        || (cause instanceof ConnectException && !(cause instanceof ConnectTimeoutException));
  }

  /** Runs a task on the loop, unless the loop is closed. */
  public void execute(Runnable task) {
    schedule(Duration.ZERO, task);
  }

  /** Runs a task on the loop after a delay, unless the loop is closed by then. */
  public void schedule(Duration delay, Runnable task) {
    try {
      if (delay.isZero()) {
        loop.execute(task);
      } else {
        var _ = loop.schedule(task, delay.toNanos(), TimeUnit.NANOSECONDS);
      }
    } catch (RejectedExecutionException closed) {
      // Whatever the task would have served is closed too.
    }
  }

  /** Closes every connection and port, and waits for the thread to end. */
  @Override
  public void close() {
    var _ = loop.shutdownGracefully(0, 5, TimeUnit.SECONDS);
    Thread started = thread;
    if (started != null) {
      Threads.join(started);
    }
  }

  private static void await(ChannelFuture future) {
    var _ = future.awaitUninterruptibly();
  }

  private static ChannelInitializer<Channel> initializer(Consumer<Channel> setUp) {
    return new ChannelInitializer<>() {
      @Override
      protected void initChannel(Channel channel) {
        setUp.accept(channel);
      }
    };
  }
}
