package io.muster.transport.control;

import io.muster.core.internal.Threads;
import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.UnpooledByteBufAllocator;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFactory;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.ChannelOption;
import io.netty.channel.ServerChannel;
import io.netty.channel.SingleThreadIoEventLoop;
import io.netty.channel.nio.NioIoHandler;
import io.netty.channel.socket.SocketProtocolFamily;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.channel.socket.nio.NioSocketChannel;
import java.io.IOException;
import java.net.Inet6Address;
import java.net.InetSocketAddress;
import java.nio.channels.spi.SelectorProvider;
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

  private final SingleThreadIoEventLoop loop;
  private volatile @Nullable Thread thread;

  /** Creates a loop. */
  public EventLoop() {
    // Not an event loop group: ending one starts a thread of Netty's that is no daemon.
    ThreadFactory threads = task -> thread = Threads.daemon("control", task);
    loop = new SingleThreadIoEventLoop(null, threads, NioIoHandler.newFactory());
  }

  /** Listens on one address. Port 0 picks a free port. */
  public Server listen(InetSocketAddress address, Connection.Listener listener) throws IOException {
    SocketProtocolFamily family =
        address.getAddress() instanceof Inet6Address
            ? SocketProtocolFamily.INET6
            : SocketProtocolFamily.INET;
    ChannelFactory<ServerChannel> channels =
        () -> new NioServerSocketChannel(SelectorProvider.provider(), family);
    ChannelFuture bound =
        new ServerBootstrap()
            .group(loop)
            .channelFactory(channels)
            .option(ChannelOption.SO_REUSEADDR, true)
            .option(ChannelOption.ALLOCATOR, ALLOCATOR)
            .childOption(ChannelOption.ALLOCATOR, ALLOCATOR)
            .childHandler(initializer(channel -> new Connection(channel, listener).greet()))
            .bind(address);
    await(bound);
    if (!bound.isSuccess()) {
      throw bound.cause() instanceof IOException cause ? cause : new IOException(bound.cause());
    }
    Channel channel = bound.channel();
    return new Server((InetSocketAddress) channel.localAddress(), () -> await(channel.close()));
  }

  /** Starts to connect. The listener's {@code onClosed} hears of a failure. */
  public void dial(
      InetSocketAddress address, Connection.Listener listener, Consumer<Connection> onOpen) {
    execute(
        () -> {
          ChannelFuture connected =
              new Bootstrap()
                  .group(loop)
                  .channel(NioSocketChannel.class)
                  .disableResolver()
                  .option(ChannelOption.ALLOCATOR, ALLOCATOR)
                  .option(ChannelOption.CONNECT_TIMEOUT_MILLIS, CONNECT_TIMEOUT_MS)
                  .handler(initializer(_ -> {}))
                  .connect(address);
          Connection connection = new Connection(connected.channel(), listener);
          connected.addListener(
              _ -> {
                if (connected.isSuccess()) {
                  connection.greet();
                  onOpen.accept(connection);
                } else {
                  listener.onClosed(connection, connected.cause());
                }
              });
        });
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
